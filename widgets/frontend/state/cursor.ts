/** Where the reader is within a stage: the selected row, the rows that they have opened, and the texts in view. */

import type { AnswerTo, Backend } from "../kernel/backend";
import { Library, type Names, type Pair } from "../kernel/library";
import type { AnyQuestion, Inside, Place, Row, View } from "../protocol";
import { fullName } from "./rows";
import type { Tallies } from "./tallies";

// With more ops, a text takes the kernel seconds to read, and the reader's next click would wait behind it.
const MOST_UNASKED_OPS = 100_000;

export type Mode = "diff" | "before" | "after" | "graph";

/** A step, or another run, that replaces the selected step's own two texts. */
export interface Against {
  label: string;
  before: string;
  after?: string;
  isPinned?: boolean;
}

/** What a cursor needs of the store that holds it. */
interface Holder {
  readonly view: View;
  readonly backend: Backend;
  readonly tallies: Tallies;
  ask<Q extends AnyQuestion>(name: string, question: Q, label: string): Promise<AnswerTo<Q>>;
  tell(topic: "view" | "step"): void;
  remember(): void;
  resume(): void;
  fail(error: Error): void;
}

export class Cursor {
  selected = "";
  against?: Against;
  shown?: Pair;
  /** What is inside each row that is open, by that row's key. */
  opened = new Map<string, Inside>();
  /** The link that led to the selected row. Each view of the explorer looks for its text once. */
  link?: Place;
  /** Once the reader has moved, nothing moves them unasked. */
  isTouched = false;

  /** The texts that are on their way, for the step in view or for those after it. */
  private fetches = 0;
  private modes = { pass: "diff" as Mode, end: "after" as Mode };
  /** The row last selected in each stage. */
  private readonly places = new Map<string, Row>();
  private readonly library: Library;

  constructor(private readonly store: Holder) {
    this.library = new Library(store.backend);
  }

  get rows(): Row[] {
    return this.store.view.rows.flatMap((row) => [row, ...(this.opened.get(row.key)?.rows ?? [])]);
  }

  get row(): Row | undefined {
    return this.rows.find((row) => row.key === this.selected);
  }

  get isFetching(): boolean {
    return this.fetches > 0;
  }

  /** Whether the selected step's texts have yet to come. */
  get isLoading(): boolean {
    const { row, shown } = this;
    return row !== undefined && String(shown?.names) !== String(this.namesInView(row));
  }

  /** A step that changes something opens on its diff, and any other row on its text. */
  private get modeSlot(): "pass" | "end" {
    return this.row?.changed || this.against ? "pass" : "end";
  }

  get hasBefore(): boolean {
    return Boolean(this.store.view.stage.hasBefore || this.against || this.row?.parent);
  }

  get mode(): Mode {
    const mode = this.modes[this.modeSlot];
    return !this.hasBefore || (mode === "graph" && !this.store.view.stage.hasGraph) ? "after" : mode;
  }

  setMode(mode: Mode): void {
    if (mode === "graph") this.modes = { pass: mode, end: mode };
    else if (this.mode === "graph") this.modes = { pass: "diff", end: "after" };
    this.modes[this.modeSlot] = mode;
    this.show();
  }

  /** Keep the reader's place in the store's new view, as far as it is still there. */
  follow(earlier: View): void {
    const { view } = this.store;
    const reopened = view.rows.filter((row) => view.stage.name === earlier.stage.name && this.opened.has(row.key));
    const place = this.places.get(view.stage.name) ?? insideOf(view.opening);
    const parent = view.rows.find((row) => row.key === place?.parent);
    if (parent && !reopened.includes(parent)) reopened.push(parent);
    this.against = undefined;
    this.opened = new Map();
    this.library.add(view.docs, view.diffs);
    this.selected = (parent ?? nearest(view.rows, place))?.key ?? view.opening;
    if (!this.row) this.shown = undefined;
    this.store.tell("view");
    this.show();
    for (const row of reopened.filter((row) => row.opens)) this.open(row, row === parent ? place : undefined);
  }

  /** The view has more rows. A reader who has chosen one goes to it once it is there, and any other to the opening. */
  grow(): void {
    const { view } = this.store;
    const place = this.places.get(view.stage.name);
    const key = place?.key ?? (view.stepsSoFar === null ? view.opening : this.selected);
    this.library.add(view.docs, view.diffs);
    const isMoved = key !== this.selected && view.rows.some((row) => row.key === key);
    if (isMoved) this.selected = key;
    this.store.tell("view");
    if (isMoved) this.show();
  }

  /** Of two rows, the later is selected, so that the diff runs forwards. */
  select(key: string, against?: Row, link?: Place): void {
    const { rows } = this;
    const at = rows.findIndex((row) => row.key === key);
    if (against && at >= 0 && rows.indexOf(against) > at) {
      this.select(against.key, rows[at]);
      return;
    }
    this.isTouched = true;
    this.store.resume();
    this.selected = key;
    this.link = link;
    if (this.row) this.places.set(this.store.view.stage.name, this.row);
    this.against = against && { label: fullName(against), before: against.after };
    // The kernel can be at work while the page is drawn. `show` finds this request, and reports if it fails.
    if (this.row) this.library.fetch(this.namesInView(this.row)).catch(() => undefined);
    this.store.tell("view");
    this.show();
  }

  compare(against: Against): void {
    this.against = against;
    this.modes.pass = "diff";
    this.show();
  }

  async goTo(place: Place): Promise<void> {
    const { key, parent, seek } = place;
    if (seek) this.modes.end = "after";
    this.select(parent ?? key, undefined, { ...place });
    if (parent && this.row) await this.open(this.row, { key });
  }

  /** List the steps inside a row, and perhaps go to one. */
  async open(row: Row, wanted?: Wanted): Promise<void> {
    const { store } = this;
    const { view } = store;
    try {
      const question = { kind: "GetInside", stage: view.stage.name, key: row.key, options: view.options } as const;
      const label = row.kind === "kernel" ? "Compiling the kernel on its own" : "Finding the patterns that mattered";
      const inside = await store.ask(`inside ${row.key}`, question, label);
      if (view !== store.view) return;
      this.opened.set(row.key, inside);
      const target = nearest(inside.rows, wanted);
      if (target) this.select(target.key);
      else store.tell("view");
      store.tallies.gather();
    } catch (error) {
      store.fail(error as Error);
    }
  }

  close(row: Row): void {
    this.opened.delete(row.key);
    this.select(this.row ? this.selected : row.key);
  }

  /** A very large result is not compared with the stage's input until the reader asks for that. */
  namesInView(row: Row): Names {
    const isAlone = row.kind === "result" && row.total > MOST_UNASKED_OPS && this.mode === "after" && !this.against;
    if (isAlone) return [row.after, row.after];
    return [this.against?.before ?? row.before, this.against?.after ?? row.after];
  }

  private show(): void {
    const { row, store } = this;
    const names = row && this.namesInView(row);
    const ready = names && this.library.peek(names);
    if (ready) this.shown = ready;
    store.tell("step");
    if (!row || !names) return;
    const isCurrent = () => this.row !== undefined && String(this.namesInView(this.row)) === String(names);
    const arrive = async (pair: Pair) => {
      if (!isCurrent()) return;
      if (!ready) {
        this.shown = pair;
        store.tell("step");
      }
      await new Promise((resolve) => setTimeout(resolve, 50));
      store.remember();
      await this.fetchAhead(row);
    };
    this.fetches++;
    this.fetch(names)
      .then(arrive, (error) => isCurrent() && store.fail(error))
      .finally(() => {
        this.fetches--;
        store.tallies.gather();
      });
  }

  private async fetch(names: Names): Promise<Pair> {
    const pair = await this.library.fetch(names);
    if (pair.diff) this.store.tallies.add(pair.diff, pair.diff.counts);
    return pair;
  }

  private async fetchAhead(from: Row): Promise<void> {
    const { rows } = this;
    const following = rows.slice(rows.indexOf(from) + 1).filter((row) => row.changed);
    for (const row of following.slice(0, 2)) {
      if (this.row !== from || row.total > MOST_UNASKED_OPS) return;
      await this.fetch([row.before, row.after]).catch(() => undefined);
    }
  }
}

type Wanted = Pick<Row, "key"> & Partial<Pick<Row, "name" | "parent">>;

/** The key of a step inside another starts with that one's. */
function insideOf(key: string): Wanted | undefined {
  const [parent, ...rest] = key.split("/");
  return rest.length ? { key, parent, name: rest.join("/") } : undefined;
}

/** The row with this key or, if a toggle has removed it, another run of the same pass. */
function nearest(rows: Row[], wanted?: Wanted): Row | undefined {
  return rows.find((row) => row.key === wanted?.key) ?? rows.findLast((row) => row.name === wanted?.name);
}
