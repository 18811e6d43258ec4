/** Colour one line of IR. */

import { h } from "../dom";
import type { Span } from "../protocol";
import { foldsFor } from "./fold";

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const NUMBER = String.raw`(?<number>-?\b(?:0x[\da-fA-F]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)\b)`;
const COMMON = `(?<string>${STRING})|${NUMBER}`;
const METADATA = new RegExp(String.raw`, metadata=\{(?:${STRING}|[^"}])*\}`);
const LONGEST_CONSTANT = 100;

const GRAMMARS: Record<string, RegExp> = Object.fromEntries(
  Object.entries({
    mlir: String.raw`(?<constant>dense<(?:${STRING}|[^>]*)>)|(?<comment>\bloc\(.*?\)(?=$|[,)] |\)$))|(?<value>%[\w$.-]+)|(?<symbol>@[\w$.-]+)|(?<op>(?<=^\s*|= |applies )"?(?:[a-z_]+\.[a-z_][\w.]*(?!\w| =)|return|call|module)\b"?)|(?<type>\b(?:tensor|tuple)<(?:[^<>]|<[^<>]*>)*>)|${COMMON}`,
    hlo: String.raw`(?<metadata>${METADATA.source})|(?<constant>(?<=constant\()\{.*\}(?=\)))|(?<value>%[\w.-]+)|(?<type>\b(?:pred|token|[a-z]+\d+\w*)\[[\d,<=]*\](?:\{[^}]*\})?)|(?<op>(?<= )[a-z][\w-]*(?=\())|(?<symbol>\b(?:ENTRY|ROOT|HloModule)\b)|${COMMON}`,
    jaxpr: String.raw`(?<comment># .*)|(?<op>(?<== )[a-z]\w*)|(?<type>(?<=:)~?[\w<>]+\[[^\]]*\])|(?<symbol>\b(?:lambda|let|in)\b)|(?<value>\b[a-z]{1,3}\b(?!=))|${COMMON}`,
    llvm: String.raw`(?<comment>;.*|![\w.]+)|(?<value>%[\w$.-]+)|(?<symbol>@[\w$.-]+|^[\w.-]+:)|(?<op>(?<=^  |= )[a-z]+)|(?<type>\b(?:i\d+|float|double|half|bfloat|ptr|void)\b)|${COMMON}`,
    mir: String.raw`(?<comment>^#.*|;.*| :: .*)|(?<value>%\d+)|(?<symbol>%?bb\.[\w.]+)|(?<register>\$\w+)|(?<op>\b[A-Z]\w+)|${COMMON}`,
    asm: String.raw`(?<comment>(?:^|  ); .*|//.*)|(?<op>(?<=^\s+(?:@\S+ +)?)[a-zA-Z][\w.:]*)|(?<symbol>^\S+:|\.L\w+|\$L\w+)|(?<register>%\w+|\bU?[RP](?:\d+|[ZT])\b|\b(?:[xyz]mm\d+|[re](?:[abcd]x|[sd]i|[sb]p|ip)|r\d+[dwb]?)\b)|${COMMON}`,
  }).map(([language, pattern]) => [language, new RegExp(pattern, "g")]),
);

GRAMMARS.sass = GRAMMARS.asm;

const PLAIN = new RegExp(COMMON, "g");

export interface Emphasis {
  /** Columns that changed. */
  marks?: Span[];
  /** Columns that match the reader's search. */
  hits?: Span[];
  /** The selected value. */
  value?: string;
  /** The width of the pane. What has not changed is folded, as far as it takes to bring the rest within it. */
  columns?: number;
}

/** `search` is in lower case. Metadata, which is not shown, is searched only if `isThorough`. */
export function occurrences(line: string, search: string, isThorough: boolean): Span[] {
  if (!search || !line.toLowerCase().includes(search)) return [];
  const lower = (isThorough ? line : line.replace(METADATA, (hidden) => "\n".repeat(hidden.length))).toLowerCase();
  const spans: Span[] = [];
  for (let at = lower.indexOf(search); at >= 0; at = lower.indexOf(search, at + search.length)) {
    spans.push([at, at + search.length]);
  }
  return spans;
}

export function highlight(line: string, language: string, emphasis: Emphasis): Node[] {
  const { marks = [], hits = [], value, columns = Number.POSITIVE_INFINITY } = emphasis;
  const tokens = [...line.matchAll(GRAMMARS[language] ?? PLAIN)];
  const op = tokens.find((token) => token.groups?.op);
  const name: Span[] = op && marks.length + hits.length ? [[op.index, op.index + op[0].length]] : [];
  const folds = foldsFor(line, [...marks, ...hits, ...name], columns);
  const cuts = [...new Set([...marks, ...hits, ...folds].flat())].sort((a, b) => a - b);
  const within = (spans: Span[], at: number) => spans.some(([start, end]) => start <= at && at < end);
  const nodes: Node[] = [];

  const emit = (start: number, end: number, kind: string) => {
    const inner = cuts.filter((cut) => start < cut && cut < end);
    const isLong = kind === "metadata" || (kind === "constant" && end - start > LONGEST_CONSTANT);
    if (
      isLong &&
      !folds.some(([from, to]) => from < end && start < to) &&
      !hits.some(([at]) => start <= at && at < end)
    ) {
      const text = kind === "metadata" ? " …" : `${line.slice(start, start + 40)} … ${line[end - 1]}`;
      const changed = inner.length && kind === "constant" ? " ih-mark" : "";
      nodes.push(h("span", { class: `ih-t-comment ih-elided${changed}`, title: line.slice(start, start + 600) }, text));
      return;
    }
    const token = kind === "value" ? line.slice(start, end) : undefined;
    [start, ...inner].forEach((from, at) => {
      const fold = folds.find(([first, last]) => first <= from && from < last);
      if (fold) {
        if (fold[0] === from)
          nodes.push(h("span", { class: "ih-gap-mark", title: line.slice(...fold).slice(0, 600) }, "…"));
        return;
      }
      const text = line.slice(from, inner[at] ?? end);
      const classes = [
        kind && `ih-t-${kind}`,
        within(marks, from) && "ih-mark",
        within(hits, from) && "ih-hit",
        token && token === value && "ih-chosen",
      ].filter(Boolean);
      nodes.push(classes.length ? h("span", { class: classes.join(" "), "data-value": token }, text) : new Text(text));
    });
  };

  let done = 0;
  for (const match of tokens) {
    if (match.index > done) emit(done, match.index, "");
    done = match.index + match[0].length;
    emit(match.index, done, Object.entries(match.groups ?? {}).find(([, text]) => text !== undefined)?.[0] ?? "");
  }
  if (done < line.length) emit(done, line.length, "");
  return nodes;
}
