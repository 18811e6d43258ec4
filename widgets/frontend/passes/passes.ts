/** The pass list, with its search box. */

import { button, type Child, duration, fill, grouped, h, plural, refill } from "../dom";
import { NOT_HELD } from "../kernel/backend";
import type { GetTouched, GetView, OpHistory, Row, Stage } from "../protocol";
import { Memo, note } from "../state/memo";
import { fullName, inWords, parts, runLabel, SIGNS } from "../state/rows";
import { hyphenated, isOn, opsMatching, type Trail } from "../state/seeking";
import type { Store } from "../state/store";
import { isCounted } from "../state/tallies";
import { chart } from "./chart";

const MOST_NAMED = 5;

function signed(count: number): HTMLElement {
  return h(
    "span",
    count > 0 ? "ih-count-added" : "ih-count-removed",
    `${count > 0 ? "+" : "−"}${grouped(Math.abs(count))}`,
  );
}

/** By each row's key, how many of these ops it adds and how many it removes. */
function changesOf(ops: OpHistory[]): Map<string, number[]> {
  const found = new Map<string, number[]>();
  for (const [key, change] of ops.flatMap(({ changes }) => Object.entries(changes))) {
    const [more, fewer] = found.get(key) ?? [0, 0];
    found.set(key, [more + Math.max(change, 0), fewer + Math.min(change, 0)]);
  }
  return found;
}

function listed(names: string[], last: string): string {
  const shown = [...new Set(names.map((name) => name.replace("stablehlo.", "")))];
  if (shown.length > MOST_NAMED) shown.splice(MOST_NAMED, shown.length, "others");
  return new Intl.ListFormat("en", { type: last === "or" ? "disjunction" : "conjunction" }).format(shown);
}

/** A name may break only between its words. */
function breakable(name: string): Child[] {
  return name.split(/(?<=[-_.:])|(?<=[a-z])(?=[A-Z])/).flatMap((word) => [word, h("wbr")]);
}

function legend(): HTMLElement {
  const signs = Object.entries(SIGNS).map(([how, sign]) => h("span", {}, h("b", `ih-count-${how}`, sign), ` ${how}`));
  const others = [
    ["=", "no op changed"],
    [":0", "first run"],
  ].map(([sign, what]) => h("span", {}, h("b", {}, sign), ` ${what}`));
  return h("div", "ih-legend", ...signs, ...others);
}

export class PassList {
  private readonly search = h("input", {
    type: "search",
    placeholder: "Find a pass or op",
    "aria-label": "Find a pass or op",
  });
  private readonly chart = h("div");
  private readonly following = h("div", { class: "ih-following", hidden: true });
  private readonly list = h("div", { class: "ih-passes", role: "listbox", "aria-label": "Passes", tabindex: 0 });
  readonly element = h("div", "ih-side", this.search, this.chart, this.following, this.list, legend());
  private readonly unfolded = new Set<string>();
  private visible: Row[] = [];
  private drawn: unknown[] = [];
  /** The cells that show a diff's counts, which may come late. */
  private readonly cells = new Map<Row, HTMLElement>();
  /** The other stages' views, so that a search covers them all, and what each step touched. */
  private readonly memo: Memo;
  /** A row that is replaced under a pressed pointer loses its click. */
  private isPressed = false;
  /** The stage and the trail for which the list has gone to a kernel. */
  private led: unknown[] = [];

  constructor(private readonly store: Store) {
    this.memo = new Memo(store, "view");
    this.list.onpointerdown = () => {
      this.isPressed = true;
    };
    this.list.onpointerup = this.list.onpointerleave = () => {
      if (this.isPressed) setTimeout(() => this.draw());
      this.isPressed = false;
    };
    this.search.value = store.query;
    this.search.oninput = () => {
      store.query = this.search.value.trim().toLowerCase();
      store.tell("view", "step");
    };
  }

  step(by: number): void {
    const { cursor } = this.store;
    const next = this.visible[this.visible.findIndex((row) => row.key === cursor.selected) + by];
    if (next) cursor.select(next.key);
  }

  draw(): void {
    const { view, cursor, query, edits } = this.store;
    if (this.isPressed) return;
    const inputs = [view, cursor.rows.length, this.unfolded.size, edits];
    const isStale = inputs.some((input, at) => input !== this.drawn[at]);
    // Stepping is frequent, and only moves the highlight.
    if (isStale || query || !this.visible.some((row) => row.key === cursor.selected)) {
      this.drawn = query ? [] : inputs;
      this.visible = [];
      this.cells.clear();
      const top = this.list.scrollTop;
      refill(this.list, ...(query ? this.found(query) : this.folded()));
      this.list.scrollTop = top;
      this.drawCounts();
    }
    const touched = this.drawTrail(this.store.trail);
    fill(
      this.chart,
      chart(view.rows, cursor.selected, (row) => cursor.select(row.key)),
    );
    for (const item of this.list.querySelectorAll<HTMLElement>(".ih-pass")) {
      const selected = `${item.dataset.key === cursor.selected}`;
      if (item.getAttribute("aria-selected") !== selected) item.setAttribute("aria-selected", selected);
      item.classList.toggle("ih-touched", touched.has(item.dataset.key ?? ""));
    }
    this.reveal();
  }

  /** In place, since a row that is replaced under the pointer loses its click. */
  drawCounts(): void {
    for (const [row, cell] of this.cells) {
      const counts = this.store.tallies.of(row);
      if (!counts) continue;
      const shown = parts(counts).map(({ how, sign, count }) => h("span", `ih-count-${how}`, sign + count));
      fill(cell, ...(shown.length ? shown : ["="]));
      cell.title = inWords(counts) || "No op changed";
      this.cells.delete(row);
    }
  }

  /** Returns the keys of the rows that touched it. */
  private drawTrail(trail?: Trail): Set<string> {
    this.following.hidden = !trail;
    if (!trail) return new Set();
    const { view, cursor, options } = this.store;
    const questions = [null, ...cursor.opened.keys()].map(
      (inside): GetTouched => ({ kind: "GetTouched", stage: view.stage.name, inside, options }),
    );
    const keys = new Set<string>();
    for (const question of questions) {
      this.memo.ask(question, "Following the line");
      const { sources = [], rows = {} } = this.memo.known(question) ?? {};
      const isWanted = sources.map((source) => isOn(trail, source));
      for (const [key, touched] of Object.entries(rows)) if (touched.some((at) => isWanted[at])) keys.add(key);
    }
    const theirs = view.rows.filter((row) => keys.has(row.key));
    const count = theirs.length;
    if (!view.stage.hasPasses && count && (this.led[0] !== view.stage.name || this.led[1] !== trail)) {
      this.led = [view.stage.name, trail];
      const first = theirs.find(({ kind }) => kind === "kernel") ?? theirs[0];
      if (!keys.has(cursor.row?.parent ?? cursor.selected)) queueMicrotask(() => cursor.select(first.key));
    }
    const said = view.stage.hasPasses
      ? `${plural(count, "pass")} touched it.`
      : `${plural(count, "row")} with its ops.`;
    refill(
      this.following,
      button("×", () => this.store.follow(), { class: "ih-close", "aria-label": "Stop following" }),
      h("code", { title: trail.label }, trail.label),
      ...this.memo.draw(questions[0], "", () => [
        view.stage.needsXla || view.stage.hasBefore ? h("div", "ih-dim", `● ${said}`) : "",
      ]),
    );
    return keys;
  }

  reveal(): void {
    const item = this.list.querySelector<HTMLElement>('[aria-selected="true"]');
    if (!item) return;
    const lowest = item.offsetTop + item.offsetHeight - this.list.clientHeight;
    this.list.scrollTop = Math.min(item.offsetTop, Math.max(this.list.scrollTop, lowest));
  }

  private folded(): Child[] {
    const { stage } = this.store.view;
    const { rows, selected } = this.store.cursor;
    const isIdle = (row: Row) =>
      row.kind === "pass" && !row.changed && (stage.hasPasses ? !row.parent && !row.opens : Boolean(row.parent));
    const idle = rows.filter(isIdle).length;
    const open = this.unfolded.has(stage.name);
    const toggle = () => {
      if (!this.unfolded.delete(stage.name)) this.unfolded.add(stage.name);
      this.draw();
    };
    const withNote = (row: Row) => {
      const said = this.store.cursor.opened.get(row.key)?.note;
      return [this.item(row), said && h("div", "ih-note ih-inside-note", said)];
    };
    const label = `${open ? "▾" : "▸"} ${plural(idle, "pass")} changed nothing`;
    return [
      ...rows.filter((row) => open || !isIdle(row) || row.key === selected).flatMap(withNote),
      idle && button(label, toggle, { class: "ih-fold", "data-id": "fold", "aria-expanded": `${open}` }),
      this.store.view.stepsSoFar !== null && note("More passes are on their way."),
    ];
  }

  private found(query: string): Child[] {
    const { view, cursor } = this.store;
    const ops = opsMatching(
      [view, ...cursor.opened.values()].flatMap((source) => source.ops),
      query,
    );
    const changes = changesOf(ops);
    const movers = cursor.rows.filter((row) => changes.has(row.key));
    const named = cursor.rows.filter(
      (row) => !changes.has(row.key) && hyphenated(row.name).includes(hyphenated(query)),
    );
    const atStart = ops.filter((op) => op.atStart).map((op) => `${grouped(op.atStart)} ${op.name}`);
    const origin = `The input has ${listed(atStart, "and") || "none"}.`;
    const what =
      listed(
        ops.map((op) => op.name),
        "or",
      ) || query;
    const answer = movers.length ? `Passes that add or remove ${what}:` : `No pass here adds or removes ${what}.`;
    const others = view.stages.filter((stage) => stage.hasPasses && stage.name !== view.stage.name);
    const hidden = cursor.rows.length - movers.length - named.length;
    const clear = () => {
      this.search.value = this.store.query = "";
      this.store.tell("view", "step");
    };
    return [
      hidden &&
        button(`${plural(hidden, "row")} hidden by this search. Show all`, clear, { class: "ih-link ih-clear" }),
      view.stage.hasPasses && (ops.length || !named.length) && note(`${origin} ${answer}`),
      ...movers.map((row) => this.item(row, changes.get(row.key))),
      named.length && note("By name:"),
      ...named.map((row) => this.item(row)),
      ...(view.stage.hasPasses ? others.map((stage) => this.elsewhere(stage, query)) : []),
    ];
  }

  private elsewhere({ name, label }: Stage, query: string): Child {
    const { store } = this;
    const go = (text: string) => button(text, () => store.load(name), { class: "ih-link ih-note" });
    const question: GetView = { kind: "GetView", stage: name, options: store.options, edits: [], since: null };
    if (store.view.isSmall || store.isCompiled) this.memo.ask(question, "Searching");
    const other = this.memo.known(question);
    if (!other) return go(`Search ${label} too`);
    const changes = changesOf(opsMatching(other.ops, query));
    const names = new Set(other.rows.filter((row) => changes.has(row.key)).map((row) => row.name));
    return names.size && go(`In ${label}: ${[...names].join(", ")}`);
  }

  /** The `changes` in the number of one op stand in for the row's own counts. */
  private item(row: Row, changes?: number[]): HTMLElement {
    const { cursor, view } = this.store;
    this.visible.push(row);
    const cell = h(
      "span",
      "ih-counts",
      ...(changes?.filter(Boolean).map(signed) ?? [isCounted(row) ? "…" : row.summary]),
    );
    if (!changes && isCounted(row)) this.cells.set(row, cell);
    const box = this.checkbox(row);
    const isOpen = cursor.opened.has(row.key);
    const offer = row.kind === "kernel" ? "List the passes that made this kernel" : "List the patterns that mattered";
    const inside = { kind: "GetInside", stage: view.stage.name, key: row.key, options: view.options } as const;
    const canOpen = row.opens && this.store.backend.canAnswer(inside);
    const opener = button(isOpen ? "▾" : "▸", () => (isOpen ? cursor.close(row) : cursor.open(row)), {
      class: "ih-opener",
      "data-id": `open ${row.key}`,
      "aria-label": offer,
      "aria-expanded": `${isOpen}`,
      title: canOpen ? offer : NOT_HELD,
      disabled: !canOpen,
    });
    const facts =
      row.kind === "pass" && `${plural(row.total, "op")} after it${row.seconds ? `, ${duration(row.seconds)}` : ""}`;
    const onclick = (event: MouseEvent) => {
      if (event.target === box) return;
      if (event.shiftKey && cursor.row) cursor.select(cursor.selected, row);
      else cursor.select(row.key);
    };
    const isIdle = !row.changed && !["input", "result", "failed"].includes(row.kind);
    return h(
      "div",
      {
        class: ["ih-pass", `ih-${row.kind}`, row.parent && "ih-pattern", isIdle && "ih-idle"].filter(Boolean).join(" "),
        role: "option",
        "data-key": row.key,
        title: [row.name, row.pipeline && `in ${row.pipeline}`, facts, row.help].filter(Boolean).join("\n"),
        onclick,
      },
      box ?? (view.stage.hasPasses && h("span", "ih-gap")),
      h("span", "ih-name", ...breakable(row.name)),
      runLabel(row) && h("span", "ih-run", runLabel(row)),
      row.opens && opener,
      cell,
    );
  }

  private checkbox(row: Row): HTMLElement | undefined {
    if (!row.switch) return undefined;
    const { store } = this;
    const { runs } = row.switch;
    const box = h("input", {
      type: "checkbox",
      checked: store.isOn(row),
      disabled: !store.backend.live,
      "data-id": row.key,
      "aria-label": `Run ${fullName(row)}`,
      title: runs > 1 && `Switches this run. With Shift, all ${runs} runs.`,
    });
    box.onclick = (event) => store.switchPass(row, box.checked, event.shiftKey);
    return box;
  }
}
