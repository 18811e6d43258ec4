/** What the reader is after: a line of Python that they follow, or the ops that match their search. */

import type { Doc, OpHistory, Source } from "../protocol";

export interface SourceLine {
  file: string;
  line: number;
}

/** A line stands for all that it calls. An op's source is one expression, reached through certain calls. */
export type Trail = { label: string } & ({ line: SourceLine } | { source: Source });

export function covers(source: Source, { file, line }: SourceLine): boolean {
  return source.file === file && source.line <= line && line <= Math.max(source.line, source.endLine);
}

export const stackOf = (source: Source) => [source, ...source.callers];

export function isOn(trail: Trail, source: Source): boolean {
  const stack = stackOf(source);
  if ("line" in trail) return stack.some((frame) => covers(frame, trail.line));
  // Some HLO gives no ends, and a function that is not inlined yet has only its own part of the stack.
  const isAlike = (a: Source, b?: Source) =>
    !b ||
    (a.file === b.file &&
      a.line === b.line &&
      a.column === b.column &&
      (a.endColumn === b.endColumn || !a.endLine || !b.endLine));
  return stackOf(trail.source).every((frame, at) => isAlike(frame, stack[at]));
}

export function sourcesOf({ doc, line }: { doc: Doc; line: number }): Source[] {
  return doc.origins[line].map((at) => doc.sources[at]);
}

export const hyphenated = (name: string) => name.toLowerCase().replaceAll("_", "-");

/** Those with a word that starts so, in any stage's spelling. Failing that, those that have it anywhere. */
export function opsMatching(ops: OpHistory[], query: string): OpHistory[] {
  const wanted = hyphenated(query);
  // A dialect alone would match every op.
  const having = (part: string) =>
    ops.filter(({ spellings }) =>
      spellings.some((name) => name.includes(".") === wanted.includes(".") && `-${name}`.includes(part)),
    );
  const byWord = having(`-${wanted}`);
  return byWord.length ? byWord : having(wanted);
}
