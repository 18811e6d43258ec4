/** The pass list, with its search box. */

import { chart } from "./chart";
import { button, type Child, duration, fill, grouped, h, plural, refill } from "./dom";
import type { Overrides, Row, View } from "./protocol";
import { STAGE_LABELS, type Store } from "./store";

/** An op's name in a form common to StableHLO and HLO. The same as `kind` in search.py. */
export function opKind(op: string): string {
  return op
    .trim()
    .toLowerCase()
    .replace(/.*\./, "")
    .replaceAll("_", "-")
    .replace(/-start$/, "");
}

function countOf(counts: Record<string, number> | undefined, query: string): number {
  const matches = (op: string) => (query.includes(".") ? op === query : opKind(op) === opKind(query));
  return Object.entries(counts ?? {}).reduce((sum, [op, count]) => sum + (matches(op) ? count : 0), 0);
}

function signed(count: number): HTMLElement {
  return h("span", count > 0 ? "ih-plus" : "ih-minus", `${count > 0 ? "+" : "−"}${grouped(Math.abs(count))}`);
}

export class PassList {
  private readonly search = h("input", {
    type: "search",
    placeholder: "Find a pass or op",
    "aria-label": "Find a pass or op",
  });
  private readonly chart = h("div");
  private readonly list = h("div", { class: "ih-passes", role: "listbox", "aria-label": "Passes", tabindex: 0 });
  readonly element = h("div", "ih-side", this.search, this.chart, this.list);
  private readonly unfolded = new Set<string>();
  private visible: Row[] = [];
  private drawn: unknown[] = [];
  /** The other stage that has passes, so that a search covers both. */
  private other?: { options: Overrides; from: string; view?: View };

  constructor(private readonly store: Store) {
    this.search.value = store.query;
    this.search.oninput = () => {
      store.query = this.search.value.trim().toLowerCase();
      this.draw();
    };
  }

  step(by: number): void {
    const next = this.visible[this.visible.findIndex((row) => row.key === this.store.selected) + by];
    if (next) this.store.select(next.key);
  }

  draw(): void {
    const { store } = this;
    const inputs = [store.view, store.rows.length, store.query, this.unfolded.size, this.other?.view, store.wanted];
    // Stepping is frequent, and only moves the highlight.
    if (
      inputs.some((input, at) => input !== this.drawn[at]) ||
      !this.visible.some((row) => row.key === store.selected)
    ) {
      this.drawn = inputs;
      this.visible = [];
      const top = this.list.scrollTop;
      refill(this.list, ...(store.query ? this.found(store.query) : this.folded()));
      this.list.scrollTop = top;
    }
    fill(
      this.chart,
      chart(store.view.rows, store.selected, (row) => store.select(row.key)),
    );
    for (const item of this.list.querySelectorAll<HTMLElement>(".ih-pass")) {
      const selected = item.dataset.key === store.selected;
      if (item.ariaSelected !== `${selected}`) item.ariaSelected = `${selected}`;
    }
    this.reveal();
  }

  reveal(): void {
    const item = this.list.querySelector<HTMLElement>('[aria-selected="true"]');
    if (!item) return;
    const lowest = item.offsetTop + item.offsetHeight - this.list.clientHeight;
    this.list.scrollTop = Math.min(item.offsetTop, Math.max(this.list.scrollTop, lowest));
  }

  private folded(): Child[] {
    const { rows, view, selected } = this.store;
    const isIdle = (row: Row) => this.store.hasGraph && row.kind === "pass" && !row.changed && !row.key.includes("/");
    const idle = rows.filter(isIdle).length;
    const open = this.unfolded.has(view.stage);
    const toggle = () => {
      if (!this.unfolded.delete(view.stage)) this.unfolded.add(view.stage);
      this.draw();
    };
    const label = `${open ? "▾" : "▸"} ${plural(idle, "pass")} changed nothing`;
    return [
      ...rows.filter((row) => open || !isIdle(row) || row.key === selected).map((row) => this.item(row)),
      idle && button(label, toggle, { class: "ih-fold", "data-id": "fold", "aria-expanded": `${open}` }),
    ];
  }

  private found(query: string): Child[] {
    const { store } = this;
    const spelling = (name: string) => name.toLowerCase().replaceAll("_", "-");
    const movers = store.rows.filter((row) => countOf(row.ops, query));
    const named = store.rows.filter((row) => !movers.includes(row) && spelling(row.name).includes(spelling(query)));
    const atStart = countOf(store.view.inputOps, query);
    const origin = atStart ? `The input already has ${atStart}.` : "The input has none.";
    const answer = movers.length ? `Passes that add or remove ${query}:` : `No pass here adds or removes ${query}.`;
    return [
      store.hasGraph && (movers.length || atStart || !named.length) && h("div", "ih-note", `${origin} ${answer}`),
      ...movers.map((row) => this.item(row, countOf(row.ops, query))),
      named.length && h("div", "ih-note", "By name:"),
      ...named.map((row) => this.item(row)),
      store.hasGraph && this.elsewhere(query),
    ];
  }

  private elsewhere(query: string): Child {
    const { store } = this;
    const stage = store.view.stage === "hlo" ? "stablehlo" : "hlo";
    if (!store.about.stages.includes(stage)) return undefined;
    const go = (label: string) => button(label, () => store.load(stage), { class: "ih-link ih-note" });
    if (!store.view.isSmall) return go(`Search ${STAGE_LABELS[stage]} too`);
    if (this.other?.options !== store.options || this.other.from !== store.view.stage) {
      const other: typeof this.other = { options: store.options, from: store.view.stage };
      this.other = other;
      store.ask("search", "view", { stage, options: store.options }, "Searching").then((view) => {
        other.view = view;
        this.draw();
      }, store.fail);
    }
    const names = new Set(this.other.view?.rows.filter((row) => countOf(row.ops, query)).map((row) => row.name));
    return names.size && go(`In ${STAGE_LABELS[stage]}: ${[...names].join(", ")}`);
  }

  private item(row: Row, count?: number): HTMLElement {
    const { store } = this;
    this.visible.push(row);
    const changes = Object.values(row.ops ?? {});
    const sums = count ? [count] : [1, -1].map((sign) => changes.reduce((sum, n) => sum + (n * sign > 0 ? n : 0), 0));
    let summary: Child[] = sums.filter(Boolean).map(signed);
    if (row.pipeline === "library call") summary = ["library call"];
    else if (row.kind === "off" || row.kind === "failed") summary = [row.kind];
    else if (row.kind !== "pass" || !store.hasGraph) summary = [plural(row.total ?? 0, "op")];
    else if (!summary.length && row.changed) summary = ["~"];

    const disabled = !store.backend.live || store.about.isDump;
    const box = h("input", { type: "checkbox", checked: row.kind !== "off", disabled, "data-id": row.key });
    box.ariaLabel = `Run ${row.name}`;
    box.onchange = () => store.switchPass(row, box.checked);
    const isOpen = store.rewrites.has(row.key);
    const opener = button(isOpen ? "▾" : "▸", () => (isOpen ? store.close(row) : store.open(row)), {
      class: "ih-opener",
      "data-id": `open ${row.key}`,
      "aria-label": "List the patterns that mattered",
      "aria-expanded": `${isOpen}`,
      title: "List the patterns that mattered",
    });
    const facts = row.kind === "pass" && `${plural(row.total ?? 0, "op")} after it, ${duration(row.seconds ?? 0)}`;
    const onclick = (event: MouseEvent) => {
      if (event.target === box) return;
      if (event.shiftKey && store.row) store.select(store.selected, row);
      else store.select(row.key);
    };
    return h(
      "div",
      {
        class: `ih-pass ih-${row.kind}${row.key.includes("/") ? " ih-pattern" : ""}${row.changed === false ? " ih-idle" : ""}`,
        role: "option",
        "data-key": row.key,
        title: [row.name, row.pipeline && `in ${row.pipeline}`, facts, row.help].filter(Boolean).join("\n"),
        onclick,
      },
      row.switchable ? box : store.hasGraph && h("span", "ih-gap"),
      h("span", "ih-name", row.name),
      row.opens && opener,
      h("span", "ih-counts", ...summary),
    );
  }
}
