/** Which rows the code view has. Runs of rows are kept as ranges, so a step's cost does not grow with its text. */

import { plural } from "../dom";
import type { Diff, Doc } from "../protocol";

const CONTEXT = 3;
const WHOLE_UP_TO = 40;

export interface Run {
  /** A range of rows of the diff, or of lines of the text. */
  start: number;
  end: number;
  /** What the one row says that stands for them, if they are folded. */
  fold?: string;
  /** In a unified diff, a modified row is shown twice: as it was, then as it is. */
  twice?: boolean;
  top: number;
}

export class Layout {
  readonly runs: Run[] = [];
  /** The first row of each run of changes. */
  readonly changes: number[] = [];
  height = 0;

  constructor(
    doc: Doc,
    diff: Diff | undefined,
    unified: boolean,
    private readonly unfolded: Set<number>,
  ) {
    const count = diff?.kinds.length ?? doc.lines.length;
    const tables = doc.tables
      .filter(([start, end]) => end - start > 2)
      .map(([start, end]) => (diff ? [diff.right.indexOf(start), diff.right.indexOf(end - 1) + 1] : [start, end]));
    const changed = [...(diff?.kinds.matchAll(/~+|[-+<>]+/g) ?? [])];
    const foldsUnchanged = changed.length > 0 && count > WHOLE_UP_TO;
    let done = 0;

    /** Rows with no change. Those next to a change stay, as context. */
    const unchanged = (start: number, end: number) => {
      const table = start < end && tables.find(([from, to]) => from < end && to > start);
      if (table) {
        const [from, to] = [Math.max(table[0], start), Math.min(table[1], end)];
        unchanged(start, from);
        this.add(from, to, "of locations");
        unchanged(to, end);
        return;
      }
      const touches = (row: number) => (diff?.kinds[row] ?? " ") !== " ";
      const [from, to] = [start + (touches(start - 1) ? CONTEXT : 0), end - (touches(end) ? CONTEXT : 0)];
      if (foldsUnchanged && to - from > 2) {
        this.add(start, from);
        this.add(from, to, "unchanged");
        this.add(to, end);
      } else this.add(start, end);
    };
    for (const match of changed) {
      if (match.index > done || !this.changes.length) this.changes.push(match.index);
      unchanged(done, match.index);
      done = match.index + match[0].length;
      this.add(match.index, done, undefined, unified && match[0][0] === "~");
    }
    unchanged(done, count);
  }

  private add(start: number, end: number, what?: string, twice = false): void {
    if (end <= start) return;
    const fold = what && !this.unfolded.has(start) ? `${plural(end - start, "line")} ${what}` : undefined;
    this.runs.push({ start, end, fold, twice, top: this.height });
    this.height += fold ? 1 : (end - start) * (twice ? 2 : 1);
  }

  private last(isAtOrBefore: (run: Run) => boolean): Run {
    let [low, high] = [0, this.runs.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (isAtOrBefore(this.runs[middle])) low = middle;
      else high = middle - 1;
    }
    return this.runs[low];
  }

  at(position: number): { run: Run; row: number; isOld: boolean } {
    const run = this.last((run) => run.top <= position);
    const offset = position - run.top;
    return { run, row: run.start + (run.twice ? offset >> 1 : offset), isOld: Boolean(run.twice) && offset % 2 === 0 };
  }

  runOf(row: number): Run {
    return this.last((run) => run.start <= row);
  }

  positionOf(row: number): number {
    const run = this.runOf(row);
    return run.top + (run.fold ? 0 : (row - run.start) * (run.twice ? 2 : 1));
  }
}
