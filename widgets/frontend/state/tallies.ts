/** The counts of each step's diff. A large program's come one by one, whenever the reader waits for nothing else. */

import type { Backend } from "../kernel/backend";
import type { Counts, Row } from "../protocol";

const PAUSE_MS = 100;
const keyOf = ({ before, after }: Pick<Row, "before" | "after">) => `${before} ${after}`;

export const isCounted = (row: Row) => row.changed && !row.summary;

/** What the tallies need of the store that holds them. */
interface Holder {
  readonly backend: Backend;
  readonly cursor: { readonly rows: Row[]; readonly isFetching: boolean };
  readonly requests: { readonly isAwaited: boolean };
  tell(topic: "counts"): void;
}

export class Tallies {
  private readonly known = new Map<string, Counts>();
  private isGathering = false;

  constructor(private readonly store: Holder) {}

  of(row: Row): Counts | undefined {
    return row.counts ?? this.known.get(keyOf(row));
  }

  add(step: Pick<Row, "before" | "after">, counts: Counts): void {
    this.known.set(keyOf(step), counts);
    this.store.tell("counts");
  }

  private get missing(): Row | undefined {
    return this.store.cursor.rows.find((row) => isCounted(row) && !this.of(row));
  }

  /** After a stop or a refusal, it begins again with the reader's next step. */
  async gather(): Promise<void> {
    const { store } = this;
    if (this.isGathering) return;
    this.isGathering = true;
    try {
      for (let row = this.missing; row; row = this.missing) {
        const { before, after } = row;
        if (store.cursor.isFetching || store.requests.isAwaited) await new Promise((go) => setTimeout(go, PAUSE_MS));
        else this.add(row, await store.backend.ask({ kind: "GetCounts", before, after }).answer);
      }
    } catch {
      // The rows keep their placeholder.
    }
    this.isGathering = false;
  }
}
