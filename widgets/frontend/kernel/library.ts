/** Texts and diffs are named by their content, so they never go stale. Only the latest few are kept. */

import type { Diff, Doc, GetDiff, GetDoc } from "../protocol";
import { type Backend, keyOf } from "./backend";

const FEWEST = 9;
const MOST = 80;
const MOST_LINES = 150_000;

export type Names = [before: string, after: string];

export interface Pair {
  names: Names;
  before: Doc;
  after: Doc;
  diff?: Diff;
}

interface Held {
  promise: Promise<Doc | Diff>;
  value?: Doc | Diff;
}

const docNamed = (name: string): GetDoc => ({ kind: "GetDoc", name });
const diffOf = ([before, after]: Names): GetDiff => ({ kind: "GetDiff", before, after });
const linesIn = ({ value }: Held) => (value && "lines" in value ? value.lines.length : 0);

export class Library {
  private readonly held = new Map<string, Held>();

  constructor(private readonly backend: Backend) {}

  add(docs: Doc[], diffs: Diff[]): void {
    for (const value of [...docs, ...diffs]) {
      const question = "lines" in value ? docNamed(value.name) : diffOf([value.before, value.after]);
      this.keep(keyOf(question), { promise: Promise.resolve(value), value });
    }
  }

  /** If it is all here already, so that a step can be drawn within the same frame. */
  peek(names: Names): Pair | undefined {
    const [before, after] = names.map((name) => this.held.get(keyOf(docNamed(name)))?.value as Doc | undefined);
    const diff = this.held.get(keyOf(diffOf(names)))?.value as Diff | undefined;
    return before && after && (diff || names[0] === names[1]) ? { names, before, after, diff } : undefined;
  }

  async fetch(names: Names): Promise<Pair> {
    const docs = names.map(docNamed);
    const diffs = names[0] === names[1] ? [] : [diffOf(names)];
    const isMissing = (question: GetDoc | GetDiff) => !this.held.has(keyOf(question));
    this.ask(docs.slice(0, 1 + diffs.length).filter(isMissing), diffs.filter(isMissing));
    const entries = [...docs, ...diffs].map((question) => [keyOf(question), this.held.get(keyOf(question))] as const);
    for (const [key, entry] of entries) if (entry) this.keep(key, entry);
    const [before, after, diff] = await Promise.all(entries.map(([, entry]) => entry?.promise));
    return { names, before: before as Doc, after: after as Doc, diff: diff as Diff | undefined };
  }

  private ask(docs: GetDoc[], diffs: GetDiff[]): void {
    if (!docs.length && !diffs.length) return;
    const { answer } = this.backend.ask({ kind: "GetTexts", docs, diffs });
    [...docs, ...diffs].map(keyOf).forEach((key, at) => {
      const entry: Held = { promise: answer.then((texts) => [...texts.docs, ...texts.diffs][at]) };
      entry.promise.then(
        (value) => Object.assign(entry, { value }),
        () => this.held.delete(key),
      );
      this.held.set(key, entry);
    });
  }

  private keep(key: string, entry: Held): void {
    this.held.delete(key);
    this.held.set(key, entry);
    let lines = [...this.held.values()].reduce((sum, held) => sum + linesIn(held), 0);
    for (const [oldest, held] of this.held) {
      if (this.held.size <= FEWEST || (this.held.size <= MOST && lines <= MOST_LINES)) break;
      this.held.delete(oldest);
      lines -= linesIn(held);
    }
  }
}
