/** The selected step: its heading, its text, diff or graph, and the details of the op that the reader picks. */

import { CodeView, type Spot } from "./code";
import { button, type Child, duration, fill, grouped, h, plural, refill } from "./dom";
import { GraphView } from "./graph";
import { opName } from "./highlight";
import { opKind } from "./passes";
import type { Source } from "./protocol";
import { covers, type SourceLine, SourceView } from "./source";
import type { Mode, Store } from "./store";

const MODES: Record<Mode, string> = { diff: "Diff", before: "Before", after: "After", graph: "Graph" };
const SPLIT_FROM_WIDTH = 720;

function sourcesOf({ doc, line }: Spot): Source[] {
  return doc.origins[line].map((at) => doc.sources[at]);
}

export class StepView {
  private readonly heading = h("div", "ih-heading");
  private readonly tools = h("span", "ih-tools");
  private readonly search = h("input", {
    type: "search",
    placeholder: "Search the text",
    "aria-label": "Search the text",
  });
  private readonly position = h("span", "ih-dim");
  private readonly detail = h("div", { class: "ih-detail", hidden: true });
  private readonly code = new CodeView(
    (spot) => this.point(spot),
    (spot, value) => this.pick(spot, value),
  );
  private readonly graph: GraphView;
  readonly source = new SourceView(
    (at) => this.lightOps(at),
    (at) => this.goToOps(at),
  );
  readonly element: HTMLElement;
  private split?: boolean;
  private isWide = true;
  private drawnKey = "";

  constructor(private readonly store: Store) {
    this.graph = new GraphView(store, (side, line) => {
      const { shown } = store;
      if (!shown) return;
      store.setMode(shown.diff ? "diff" : "after");
      this.goTo({ doc: shown[side], line });
    });
    const bar = h("div", "ih-bar", this.tools, h("span", "ih-push"), this.position, this.search);
    this.element = h("div", "ih-main", this.heading, bar, this.code.element, this.graph.element, this.detail);
    this.search.oninput = () => this.find(1, true);
    this.search.onkeyup = (event) => {
      if (event.key === "Enter") this.find(event.shiftKey ? -1 : 1);
    };
    new ResizeObserver(([{ contentRect }]) => {
      if (!contentRect.width || this.isWide === contentRect.width >= SPLIT_FROM_WIDTH) return;
      this.isWide = !this.isWide;
      this.draw();
    }).observe(this.element);
  }

  draw(): void {
    const { store } = this;
    const { row, shown, mode } = store;
    const isLoaded = Boolean(row && shown && String(shown.names) === String(store.namesInView(row)));
    this.element.ariaBusy = `${Boolean(row) && !isLoaded}`;
    this.element.dataset.step = isLoaded ? store.selected : "";
    this.code.element.hidden = !row || mode === "graph";
    this.graph.element.hidden = !row || mode !== "graph";
    this.drawHeading(isLoaded);
    if (!row || !shown || !isLoaded) return;

    const { before, after, diff } = shown;
    const selection = this.code.decorations.selection;
    if (selection && selection.doc !== before && selection.doc !== after) this.pick();
    this.source.show([before, after]);
    if (mode === "graph") this.graph.show(shown.names, selection?.doc === after ? selection.line : -1);
    else {
      const content = { before, after: mode === "before" ? before : after, diff: mode === "diff" ? diff : undefined };
      const key = `${store.view.stage} ${store.selected} ${mode} ${store.against?.label}`;
      this.code.show({ ...content, split: this.split ?? this.isWide }, key === this.drawnKey);
      this.drawnKey = key;
    }
    fill(this.position);
    if (store.seek) {
      const line = after.lines.findIndex((text) => text.includes(store.seek));
      store.seek = "";
      if (line >= 0) this.goTo({ doc: after, line });
    }
  }

  private drawHeading(isLoaded: boolean): void {
    const { store } = this;
    const { row, against, mode } = store;
    if (!row) {
      fill(this.heading, "This stage was not reached.");
      fill(this.tools);
      return;
    }
    const hasBefore = against || !["jaxpr", "native"].includes(store.view.stage);
    const diff = isLoaded && hasBefore ? store.shown?.diff : undefined;
    const facts: Child[] = [row.seconds && duration(row.seconds)];
    if (diff?.added || diff?.removed || diff?.modified)
      facts.unshift(
        (["added", "removed", "modified"] as const).map((how) => `${grouped(diff[how])} ${how}`).join(", "),
      );
    else if (diff) facts.unshift(/[^ ]/.test(diff.kinds) ? "no op changed" : "only names, order or metadata changed");
    else if (row.kind === "off") facts.unshift("switched off");
    else if (isLoaded && (against || (row.kind === "pass" && store.hasGraph))) facts.unshift("changed nothing");
    const instruction = row.instruction ?? "";
    refill(
      this.heading,
      h("b", {}, against ? `${against.label} → ${against.after ? "this run" : row.name}` : row.name),
      h("span", "ih-facts", facts.filter(Boolean).join(" · ")),
      against && button("Back to the step", () => store.select(row.key), { class: "ih-link" }),
      instruction && button("Show it in the HLO", () => store.goToInstruction(instruction), { class: "ih-link" }),
      h("div", { class: "ih-dim ih-help", title: row.help }, !against && row.help),
    );

    const modes = (Object.keys(MODES) as Mode[]).filter((name) => (name === "graph" ? store.hasGraph : hasBefore));
    const isSplit = this.split ?? this.isWide;
    const flip = () => {
      this.split = !isSplit;
      this.draw();
    };
    const diffTools = mode === "diff" && [
      button("↑", () => this.jumpToChange(-1), { title: "Previous change (p)", "aria-label": "Previous change" }),
      button("↓", () => this.jumpToChange(1), { title: "Next change (n)", "aria-label": "Next change" }),
      button(isSplit ? "Unified" : "Side by side", flip, { "data-id": "split" }),
      store.hasGraph && this.otherSteps(),
    ];
    refill(
      this.tools,
      h(
        "span",
        { class: "ih-tabs", role: "tablist", "aria-label": "View" },
        ...modes.map((name) =>
          button(MODES[name], () => store.setMode(name), { role: "tab", "aria-selected": `${name === mode}` }),
        ),
      ),
      ...(diffTools || []),
    );
  }

  private otherSteps(): HTMLElement {
    const { store } = this;
    const rows = store.rows.filter((row) => row.changed || row.kind === "input" || row.kind === "result");
    const attributes = {
      "data-id": "against",
      "aria-label": "Compare with another step",
      title: "Or shift-click a pass",
    };
    const menu = h("select", attributes, h("option", {}, "compare with…"));
    // Filled on demand, to keep stepping quick.
    const list = () => menu.length > 1 || menu.append(...rows.map((row) => h("option", { value: row.key }, row.name)));
    menu.onfocus = menu.onpointerenter = menu.onpointerdown = list;
    menu.onchange = () => store.select(store.selected, rows[menu.selectedIndex - 1]);
    return menu;
  }

  jumpToChange(by: number): void {
    fill(this.position, `change ${this.code.jumpToChange(by)}`.replace("change none", "no changes"));
  }

  focusSearch(): void {
    this.search.focus();
  }

  private find(by: number, restart = false): void {
    const search = this.search.value.toLowerCase();
    this.code.decorations.search = search;
    const matches = ({ doc, line }: Spot) => doc.lines[line].toLowerCase().includes(search);
    fill(this.position, search && this.code.jumpTo(matches, by, restart));
    this.code.draw();
  }

  private point(spot?: Spot): void {
    const shown = spot ?? this.code.decorations.selection;
    this.source.light(shown ? sourcesOf(shown) : []);
  }

  private lightOps(at?: SourceLine): void {
    this.code.decorations.isLit = at && ((spot) => sourcesOf(spot).some((source) => covers(source, at)));
    this.code.draw();
  }

  private goToOps(at: SourceLine): void {
    fill(this.position, `op ${this.code.jumpTo((spot) => sourcesOf(spot).some((source) => covers(source, at)), 1)}`);
  }

  private goTo(spot: Spot, value?: string): void {
    this.pick(spot, value);
    this.code.reveal(spot);
  }

  /** Select a line and, if `value` is given, show where that value is defined and used. */
  pick(spot?: Spot, value?: string): void {
    this.detail.hidden = !spot;
    if (!spot) {
      this.code.decorations.selection = undefined;
      this.code.draw();
      return;
    }
    const { doc, line } = spot;
    const name = value?.replace(/[$.]/g, "\\$&");
    const defines = (at: number) => new RegExp(`(^|[\\s(])${name}(:\\S| = |: |, %\\S+ = | \\()`).test(doc.lines[at]);
    const mentions = (at: number) => new RegExp(`(^|\\W)${name}(?![\\w.$-])`).test(doc.lines[at]);
    const definition = doc.operands[line].find(defines) ?? line;
    const uses = value
      ? [...doc.lines.keys()].filter((at) => doc.operands[at].includes(definition) && mentions(at))
      : [];
    this.code.decorations.selection = { doc, line, value, related: new Set([definition, ...uses]) };
    this.code.draw();
    this.point(spot);

    const link = (at: number) => button(`${at + 1}`, () => this.goTo({ doc, line: at }, value), { class: "ih-link" });
    const op = opName(doc.lines[line], doc.language);
    const help = Object.hasOwn(this.store.about.ops, opKind(op)) && this.store.about.ops[opKind(op)];
    refill(
      this.detail,
      button("×", () => this.pick(), { class: "ih-close", "aria-label": "Close the details" }),
      value &&
        h(
          "div",
          {},
          h("b", {}, value),
          " is defined on line ",
          link(definition),
          ` and has ${plural(uses.length, "use")} `,
          ...uses.slice(0, 40).map(link),
        ),
      help && h("div", {}, h("b", {}, op), ` ${help}`),
      h("code", {}, doc.lines[line].trim()),
    );
  }
}
