/** What a row of the pass list is called, and how its counts read. */

import { grouped } from "../dom";
import type { Counts, Row } from "../protocol";

export const SIGNS = { added: "+", removed: "−", modified: "~", moved: "→" };

/** Which run it is, as excluded_passes spells it, if the pass has several. */
export function runLabel(row: Row): string {
  return row.switch && row.switch.runs > 1 ? `:${row.switch.occurrence}` : "";
}

export function fullName(row: Row): string {
  return row.name + runLabel(row);
}

/** A diff's counts, each with its name and sign, leaving out those that are 0. */
export function parts(counts: Counts): { how: keyof Counts; sign: string; count: string }[] {
  return (Object.keys(SIGNS) as (keyof Counts)[])
    .filter((how) => counts[how])
    .map((how) => ({ how, sign: SIGNS[how], count: grouped(counts[how]) }));
}

export function inWords(counts: Counts): string {
  return parts(counts)
    .map(({ how, count }) => `${count} ${how}`)
    .join(", ");
}
