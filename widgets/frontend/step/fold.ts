/** Shorten a line that is too long for its pane, so that what matters in it stays in sight. */

import type { Span } from "../protocol";

const CONTEXT = 8;
const SHORTEST = 4;

/** The columns to leave out, each span for a one-column mark, so that all of `kept` lies within `columns`. */
export function foldsFor(line: string, kept: Span[], columns: number): Span[] {
  const gaps: Span[] = [];
  let end = 0;
  for (const [from, to] of kept.toSorted((a, b) => a[0] - b[0])) {
    if (from - end >= 2 * CONTEXT + SHORTEST) gaps.push([end + CONTEXT, from - CONTEXT]);
    end = Math.max(end, to);
  }
  let excess = end + CONTEXT - columns;
  const folds: Span[] = [];
  // Half of a number would read as another number.
  const splitsWord = (at: number) => /^[\w%.-][\w.-]$/.test(line.slice(at - 1, at + 1));
  for (const [from, to] of gaps.sort((a, b) => b[1] - b[0] - (a[1] - a[0]))) {
    if (excess <= 0) break;
    let [start, stop] = [Math.max(from, to - Math.max(excess + 1, SHORTEST)), to];
    while (start > from - CONTEXT && splitsWord(start)) start--;
    while (stop < to + CONTEXT && splitsWord(stop)) stop++;
    folds.push([start, stop]);
    excess -= stop - start - 1;
  }
  return folds.sort((a, b) => a[0] - b[0]);
}
