/** The selected step: its heading, its text, diff or graph, and the details of the op that the reader picks. */

import { button, type Child, duration, fill, h, prose, refill } from "../dom";
import type { Place, Row, Source } from "../protocol";
import type { Mode } from "../state/cursor";
import { fullName, inWords } from "../state/rows";
import { isOn, opsMatching, type SourceLine, sourcesOf, type Trail } from "../state/seeking";
import type { Store } from "../state/store";
import { CodeView, type Spot } from "./code";
import { details, selectionOf, trailOf } from "./detail";
import { GraphView } from "./graph";
import { SourceView, wholeLine } from "./source";

const MODES: Record<Mode, string> = { diff: "Diff", before: "Before", after: "After", graph: "Graph" };
const SPLIT_FROM_WIDTH = 1_300; // some 80 columns a side

export class StepView {
  private readonly heading = h("div", "ih-heading");
  private readonly tools = h("span", "ih-tools");
  private readonly search = h("input", {
    type: "search",
    placeholder: "Search the text",
    "aria-label": "Search the text",
  });
  private readonly thorough = h("input", { type: "checkbox" });
  private readonly searchScope = h("label", { class: "ih-dim", hidden: true }, this.thorough, "metadata too");
  private readonly position = h("span", "ih-dim");
  private readonly detail = h("div", { class: "ih-detail", hidden: true });
  private readonly code = new CodeView(
    (spot) => this.point(spot),
    (spot, value) => this.pick(spot, value),
  );
  private readonly graph: GraphView;
  readonly source = new SourceView(
    (at) => this.lightOps(at),
    (at, label) => this.followLine(at, label),
    () => this.store.showGutter(),
  );
  readonly element: HTMLElement;
  private split?: boolean;
  private isWide = true;
  private drawnKey = "";
  private drawnNames = "";
  private followedLink?: Place;
  private drawnTrail?: Trail;

  constructor(private readonly store: Store) {
    this.graph = new GraphView(store, (side, line) => {
      const { shown } = store.cursor;
      if (!shown) return;
      store.cursor.setMode(shown.diff ? "diff" : "after");
      this.goTo({ doc: shown[side], line });
    });
    const bar = h("div", "ih-bar", this.tools, h("span", "ih-push"), this.position, this.searchScope, this.search);
    this.element = h("div", "ih-main", this.heading, bar, this.code.element, this.graph.element, this.detail);
    this.search.oninput = this.thorough.onchange = () => this.find(1, true);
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
    const { row, shown, mode } = store.cursor;
    this.drawGutter();
    const isLoaded = Boolean(row) && !store.cursor.isLoading;
    this.element.ariaBusy = `${store.cursor.isLoading}`;
    this.element.dataset.step = isLoaded ? store.cursor.selected : "";
    this.code.element.hidden = !row || mode === "graph";
    this.graph.element.hidden = !row || mode !== "graph";
    this.drawHeading(isLoaded);
    this.source.learnOf(store.view.files);
    if (store.trail !== this.drawnTrail) this.leaveOtherLines();
    if (!row || !shown || !isLoaded) return;

    const { before, after, diff } = shown;
    const selection = this.code.decorations.selection;
    if (selection && selection.doc !== before && selection.doc !== after) this.pick();
    this.source.show([before, after]);
    // Behind a graph the text is still there, for searches to go through.
    const hasDiff = mode === "diff" || mode === "graph";
    const content = { before, after: mode === "before" ? before : after, diff: hasDiff ? diff : undefined };
    const key = `${store.view.stage.name} ${store.cursor.selected} ${mode} ${store.cursor.against?.label}`;
    const isNew = key !== this.drawnKey;
    this.code.decorations.isLit = this.sought;
    const isTranslation = before.language !== after.language;
    const isOther = this.code.show({ ...content, split: isTranslation || (this.split ?? this.isWide) }, !isNew);
    this.drawnKey = key;
    if (isNew) this.point();
    const { selection: kept, isLit } = this.code.decorations;
    if (isLit && (isNew || isOther) && !(kept && this.drawnNames === shown.names.join())) this.code.jumpTo(isLit, 0);
    else if (kept && isNew) this.code.reveal(kept);
    else if (
      isNew &&
      (content.after.start || isTranslation) &&
      (row.kind === "kernel" || isTranslation || !content.diff)
    )
      this.code.openAt({ doc: content.after, line: content.after.start });
    else if (!isOther) this.code.draw();
    this.drawnNames = shown.names.join();
    if (mode === "graph") this.graph.show(shown, kept ?? (isLit && this.code.current));
    fill(this.position);
    const { link } = store.cursor;
    if (link?.seek && link !== this.followedLink) {
      this.followedLink = link;
      const line = after.lines.findIndex((text) => text.includes(link.seek));
      if (line >= 0) this.goTo({ doc: after, line });
    }
  }

  drawGutter(): void {
    const { gutter } = this.store;
    if (gutter === this.code.decorations.gutter) return;
    this.code.decorations.gutter = gutter;
    this.code.draw();
    this.source.showGutter(gutter);
  }

  showLine(): void {
    this.source.learnOf(this.store.files);
    if (this.store.shownLine) this.source.light([wholeLine(this.store.shownLine)]);
  }

  /** An op that was picked on another line would keep that line lit. */
  private leaveOtherLines(): void {
    const { trail } = this.store;
    const { selection } = this.code.decorations;
    this.drawnTrail = trail;
    if (trail && selection && !sourcesOf(selection).some((source) => isOn(trail, source))) this.pick();
    this.point();
  }

  /** What Source lights while no op is picked: the line that the reader follows, or else those of the kernel. */
  private get standing(): Source[] {
    const { trail, cursor } = this.store;
    if (trail) return ["line" in trail ? wholeLine(trail.line) : trail.source];
    const row = cursor.rows.find(({ key }) => key === (cursor.row?.parent ?? cursor.selected));
    return row?.lines.map(([file, line]) => wholeLine({ file, line })) ?? [];
  }

  /** The ops that each step opens at. */
  private get sought(): ((spot: Spot) => boolean) | undefined {
    const { trail, query, view } = this.store;
    if (trail) return (spot) => sourcesOf(spot).some((source) => isOn(trail, source));
    const names = new Set(query ? opsMatching(view.ops, query).map(({ name }) => name) : []);
    return names.size ? ({ doc, line }) => names.has(doc.ops[doc.kinds[line]]?.name) : undefined;
  }

  private drawHeading(isLoaded: boolean): void {
    const { store } = this;
    const { row, against, mode } = store.cursor;
    if (!row) {
      fill(this.heading, "This stage was not reached.");
      fill(this.tools);
      return;
    }
    const { hasBefore } = store.cursor;
    const diff = isLoaded && hasBefore ? store.cursor.shown?.diff : undefined;
    const facts: Child[] = [row.seconds && duration(row.seconds)];
    if (diff && inWords(diff.counts)) facts.unshift(inWords(diff.counts));
    else if (diff) facts.unshift(/[^ ]/.test(diff.kinds) ? "no op changed" : "only names, order or metadata changed");
    else if (row.kind === "off") facts.unshift("switched off");
    else if (isLoaded && (against || (row.kind === "pass" && (store.view.stage.hasPasses || row.parent))))
      facts.unshift("changed nothing");
    const { instruction } = row;
    const waiting = store.backend.isKeptWaiting
      ? ["This step comes when the running cell ends."]
      : [h("span", "ih-spinner"), "Reading this step…"];
    refill(
      this.heading,
      h("b", {}, against ? `${against.label} → ${against.after ? "this run" : fullName(row)}` : fullName(row)),
      h("span", "ih-facts", facts.filter(Boolean).join(" · ")),
      !isLoaded && h("span", "ih-loading ih-dim", ...waiting),
      against && button("Back to the step", () => store.cursor.select(row.key), { class: "ih-link" }),
      instruction && button("Show it in the HLO", () => store.goTo(instruction), { class: "ih-link" }),
      ...(against ? [] : this.everyRun(row)),
      h("div", { class: "ih-dim ih-help", title: row.help }, ...(against ? [] : prose(row.help))),
    );

    const modes = (Object.keys(MODES) as Mode[]).filter((name) =>
      name === "graph" ? store.view.stage.hasGraph : hasBefore,
    );
    const isSplit = this.split ?? this.isWide;
    const flip = () => {
      this.split = !isSplit;
      this.draw();
    };
    const diffTools = mode === "diff" &&
      !diff?.kinds.startsWith("|") && [
        button("↑", () => this.jumpToChange(-1), { title: "Previous change (p)", "aria-label": "Previous change" }),
        button("↓", () => this.jumpToChange(1), { title: "Next change (n)", "aria-label": "Next change" }),
        button(isSplit ? "Unified" : "Side by side", flip, { "data-id": "split" }),
        store.view.stage.hasPasses && this.otherSteps(),
      ];
    refill(
      this.tools,
      h(
        "span",
        { class: "ih-tabs", role: "tablist", "aria-label": "View" },
        ...modes.map((name) =>
          button(MODES[name], () => store.cursor.setMode(name), { role: "tab", "aria-selected": `${name === mode}` }),
        ),
      ),
      ...(diffTools || []),
    );
  }

  private everyRun(row: Row): Child[] {
    const { store } = this;
    if (!row.switch || row.switch.runs < 2 || !store.backend.live) return [];
    const { runs, runsOff } = row.switch;
    const link = (on: boolean) =>
      button(`Switch ${on ? "on" : "off"} all ${runs} runs`, () => store.switchPass(row, on, true), {
        class: "ih-link",
        "data-id": "every run",
      });
    return [runsOff < runs && link(false), runsOff > 0 && link(true)];
  }

  private otherSteps(): HTMLElement {
    const { store } = this;
    const rows = store.cursor.rows.filter((row) => row.changed || row.kind === "input" || row.kind === "result");
    const attributes = {
      "data-id": "against",
      "aria-label": "Compare with another step",
      title: "Or shift-click a pass",
    };
    const menu = h("select", attributes, h("option", {}, "compare with…"));
    const option = (row: Row) => h("option", { value: row.key, disabled: !this.canCompareWith(row) }, fullName(row));
    // Filled on demand, to keep stepping quick.
    const list = () => menu.length > 1 || menu.append(...rows.map(option));
    menu.onfocus = menu.onpointerenter = menu.onpointerdown = list;
    menu.onchange = () => store.cursor.select(store.cursor.selected, rows[menu.selectedIndex - 1]);
    return menu;
  }

  private canCompareWith(other: Row): boolean {
    const { backend, cursor } = this.store;
    if (backend.live) return true;
    const [first, last = first] = cursor.rows.filter(({ key }) => key === other.key || key === cursor.selected);
    return first.after === last.after || backend.canAnswer({ kind: "GetDiff", before: first.after, after: last.after });
  }

  jumpToChange(by: number): void {
    fill(this.position, `change ${this.code.jumpToChange(by)}`.replace("change none", "no changes"));
  }

  get hasSelection(): boolean {
    return Boolean(this.code.decorations.selection);
  }

  focusSearch(): void {
    this.search.focus();
  }

  focusText(): void {
    this.code.focus();
    if (!this.hasSelection) this.moveLine(0);
  }

  moveLine(by: number): void {
    this.code.moveBy(by);
    this.pick(this.code.current);
  }

  private find(by: number, restart = false): void {
    const search = this.search.value.toLowerCase();
    Object.assign(this.code.decorations, { search, isThorough: this.thorough.checked });
    this.searchScope.hidden = !search;
    fill(this.position, search && this.jumpTo((spot) => this.code.hits(spot).length > 0, by, restart));
    this.code.draw();
  }

  /** In the text or the graph, whichever is in view. */
  private jumpTo(matches: (spot: Spot) => boolean, by: number, restart = false): string {
    const { mode, shown } = this.store.cursor;
    if (mode !== "graph" || !shown) return this.code.jumpTo(matches, by, restart);
    const place = this.code.jumpTo((spot) => spot.doc.kinds[spot.line] >= 0 && matches(spot), by, restart);
    if (this.code.current) this.graph.show(shown, this.code.current);
    return place;
  }

  private point(spot?: Spot): void {
    const shown = spot ?? this.code.decorations.selection;
    const own = shown ? sourcesOf(shown) : [];
    this.source.light(own.length ? own : this.standing);
  }

  private lightOps(line?: SourceLine): void {
    const isFrom = (spot: Spot) => sourcesOf(spot).some((source) => line && isOn({ label: "", line }, source));
    this.code.decorations.isLit = line ? isFrom : this.sought;
    this.code.draw();
  }

  /** The first click goes to what the step did to the line's ops, and each further one to its next op. */
  private followLine(line: SourceLine, label: string): void {
    const isNew = this.store.trail?.label !== label;
    if (isNew) this.store.follow({ label, line });
    const { sought } = this;
    if (!sought) return;
    const place = this.jumpTo(sought, isNew ? 0 : 1);
    fill(this.position, `op ${place}`.replace("op none", "no op here"));
  }

  followSelection(): void {
    const { selection } = this.code.decorations;
    const [source] = selection ? sourcesOf(selection) : [];
    if (source) this.store.follow(trailOf(source));
  }

  private goTo(spot: Spot, value?: string): void {
    this.pick(spot, value);
    this.code.reveal(spot);
  }

  /** Select a line and, if `value` is given, show where that value is defined and used. */
  pick(spot?: Spot, value?: string): void {
    const selection = spot && selectionOf(spot, value);
    this.code.decorations.selection = selection;
    this.detail.hidden = !selection;
    this.code.draw();
    if (!selection) return;
    this.point(spot);
    const actions = { goTo: this.goTo.bind(this), follow: () => this.followSelection() };
    const { shown, mode } = this.store.cursor;
    refill(
      this.detail,
      button("×", () => this.pick(), { class: "ih-close", "aria-label": "Close the details" }),
      ...details(selection, mode === "diff" ? shown : undefined, actions),
    );
  }
}
