/** IR text or a diff. Only the rows in view are in the page. */

import { fill, h, plural } from "../dom";
import type { Diff, Doc, Gutter, Span } from "../protocol";
import { amount } from "./amount";
import { highlight, occurrences } from "./highlight";
import { Layout } from "./layout";

const ROW_HEIGHT = 18;
const SPARE_ROWS = 4;
const GUTTER_COLUMNS = 11; // with the scroll bar
const SIGNS: Record<string, [string, string]> = {
  "+": ["+", "added"],
  "-": ["−", "removed"],
  "~": ["~", "modified"],
  "<": ["→", "moved"],
  ">": ["→", "moved"],
};

export interface Spot {
  doc: Doc;
  line: number;
}

export interface Decorations {
  search: string;
  /** Whether the search covers metadata and the tables of locations. */
  isThorough?: boolean;
  /** The selected line, and the value on it with the lines that define and use that value. */
  selection?: Spot & { value?: string; related: Set<number> };
  isLit?: (spot: Spot) => boolean;
  gutter?: Gutter;
}

interface Content {
  before: Doc;
  after: Doc;
  diff?: Diff;
  split: boolean;
}

export class CodeView {
  private readonly panes = [0, 1].map(() =>
    h(
      "div",
      { class: "ih-pane", tabindex: 0, role: "group", "aria-label": "IR" },
      h("div", "ih-sheet", h("div", "ih-rows")),
    ),
  );
  private readonly ruler = h("span", { class: "ih-ruler", "aria-hidden": "true" });
  readonly element = h("div", "ih-code", ...this.panes, this.ruler);
  decorations: Decorations = { search: "" };
  private content?: Content;
  private layout?: Layout;
  private unfolded = new Set<number>();
  /** The row that the last jump went to. */
  private cursor = -1;
  private viewport = 420;
  /** Across both panes. */
  private columns = 120;
  private drawnAt = -1;
  /** Where to scroll once the view is in the page. */
  private opening?: Spot;

  constructor(onPoint: (spot?: Spot) => void, onPick: (spot: Spot, value?: string) => void) {
    const spotOf = (event: Event): Spot | undefined => {
      const data = (event.target as HTMLElement).closest<HTMLElement>("[data-line]")?.dataset;
      return data && this.content && { doc: this.content[data.side as "before" | "after"], line: Number(data.line) };
    };
    this.element.onmouseover = (event) => onPoint(spotOf(event));
    this.element.onmouseleave = () => onPoint();
    this.element.onclick = (event) => {
      const { fold, value } = (event.target as HTMLElement).dataset;
      const spot = spotOf(event);
      if (fold) this.unfold(Number(fold));
      else if (spot && getSelection()?.isCollapsed) {
        this.cursor = this.rowOf(spot);
        onPick(spot, value);
      }
    };
    this.panes.forEach((pane, at) => {
      pane.onscroll = () => {
        const other = this.panes[1 - at];
        if (pane.hidden) return;
        if (other.scrollTop !== pane.scrollTop) other.scrollTop = pane.scrollTop;
        if (pane.matches(":hover, :focus")) other.scrollLeft = pane.scrollLeft;
        if (Math.floor(pane.scrollTop / ROW_HEIGHT) !== this.drawnAt) this.draw();
      };
    });
    new ResizeObserver(([entry]) => {
      this.viewport = entry.contentRect.height || this.viewport;
      this.columns = entry.contentRect.width / (this.ruler.offsetWidth / 100) || this.columns;
      if (this.opening) this.openAt(this.opening);
      else this.draw();
    }).observe(this.element);
  }

  /** Returns whether it is other content than before. */
  show(content: Content, keepScroll: boolean): boolean {
    const same = (["before", "after", "diff", "split"] as const).every(
      (name) => content[name] === this.content?.[name],
    );
    if (same) return false;
    this.content = content;
    this.unfolded = new Set();
    this.cursor = -1;
    this.opening = undefined;
    this.panes[0].hidden = !(content.split && content.diff);
    this.arrange();
    if (!keepScroll) {
      for (const pane of this.panes) pane.scrollTo(0, 0);
    }
    this.draw();
    return true;
  }

  private arrange(): void {
    if (!this.content) return;
    this.layout = new Layout(this.content.after, this.content.diff, !this.content.split, this.unfolded);
    for (const pane of this.panes)
      (pane.firstChild as HTMLElement).style.height = `${this.layout.height * ROW_HEIGHT}px`;
  }

  private unfold(key: number): void {
    this.unfolded.add(key);
    this.arrange();
    this.draw();
  }

  private goTo(row: number): void {
    const run = this.layout?.runOf(row);
    if (run?.fold) this.unfold(run.start);
    this.cursor = row;
    const top = (this.layout?.positionOf(row) ?? 0) * ROW_HEIGHT;
    const { scrollTop } = this.panes[1];
    if (top < scrollTop || top > scrollTop + this.viewport - 3 * ROW_HEIGHT) {
      for (const pane of this.panes) pane.scrollTop = top - this.viewport / 3;
    }
    this.draw();
    for (const pane of this.panes) {
      const token =
        pane.querySelector<HTMLElement>(".ih-current .ih-hit") ??
        pane.querySelector<HTMLElement>(".ih-current .ih-mark");
      const end = token ? token.offsetLeft + token.offsetWidth : 0;
      pane.scrollLeft = token && end > pane.clientWidth ? token.offsetLeft - pane.clientWidth / 2 : 0;
    }
  }

  private rowOf({ doc, line }: Spot): number {
    const [diff, isAfter] = [this.content?.diff, doc === this.content?.after];
    return diff ? (isAfter ? diff.right : diff.left).indexOf(line) : isAfter ? line : -1;
  }

  reveal(spot: Spot): void {
    if (this.rowOf(spot) >= 0) this.goTo(this.rowOf(spot));
  }

  /** Scroll a line to the top, without making it the current one. */
  openAt(spot: Spot): void {
    const row = this.rowOf(spot);
    const run = this.layout?.runOf(row);
    if (run?.fold) this.unfold(run.start);
    const top = ((this.layout?.positionOf(row) ?? 0) - 1) * ROW_HEIGHT;
    this.opening = this.element.clientHeight ? undefined : spot;
    for (const pane of this.panes) pane.scrollTop = top;
    this.draw();
  }

  focus(): void {
    this.panes[1].focus({ preventScroll: true });
  }

  /** A row's lines: as it is, then as it was. */
  private spotsAt(row: number): Spot[] {
    if (!this.content) return [];
    const { before, after, diff } = this.content;
    const spots = diff
      ? [
          { doc: after, line: diff.right[row] },
          { doc: before, line: diff.left[row] },
        ]
      : [{ doc: after, line: row }];
    return spots.filter(({ doc, line }) => line >= 0 && line < doc.lines.length);
  }

  /** Where the last jump went. */
  get current(): Spot | undefined {
    return this.spotsAt(this.cursor)[0];
  }

  /** Go to the next or previous row. With none current, to the first in view. */
  moveBy(by: number): void {
    if (!this.layout?.height) return;
    const first = this.layout.at(Math.min(this.drawnAt, this.layout.height - 1));
    const row = this.cursor < 0 ? (first.run.fold ? first.run.end : first.row) : this.cursor + by;
    if (this.spotsAt(row).length) this.goTo(row);
  }

  private rowsWith(matches: (spot: Spot) => boolean): number[] {
    const rows = this.content?.diff?.right ?? this.content?.after.lines ?? [];
    return [...rows.keys()].filter((row) => this.spotsAt(row).some(matches));
  }

  hits({ doc, line }: Spot): Span[] {
    const { search, isThorough = false } = this.decorations;
    if (!isThorough && doc.tables.some(([start, end]) => start <= line && line < end)) return [];
    return occurrences(doc.lines[line], search, isThorough);
  }

  /**
   * Go to the next or previous of some rows, wrapping round. With `by` 0, go to the first that changed, or else to the
   * first. Returns which of how many it is.
   */
  private jump(rows: number[], by: number): string {
    if (!rows.length) return "none";
    const isWanted = (row: number) => (by ? row > this.cursor : (this.content?.diff?.kinds[row] ?? " ") !== " ");
    const found = by < 0 ? rows.findLastIndex((row) => row < this.cursor) : rows.findIndex(isWanted);
    const at = found >= 0 ? found : by < 0 ? rows.length - 1 : 0;
    this.goTo(rows[at]);
    return `${at + 1} of ${rows.length}`;
  }

  jumpToChange(by: number): string {
    return this.jump(this.layout?.changes ?? [], by);
  }

  jumpTo(matches: (spot: Spot) => boolean, by: number, restart = false): string {
    if (restart) this.cursor = -1;
    return this.jump(this.rowsWith(matches), by);
  }

  draw(): void {
    const { layout, content } = this;
    if (!layout || !content) return;
    this.drawnAt = Math.floor(this.panes[1].scrollTop / ROW_HEIGHT);
    const first = Math.max(0, this.drawnAt - SPARE_ROWS);
    const last = Math.min(layout.height, this.drawnAt + Math.ceil(this.viewport / ROW_HEIGHT) + SPARE_ROWS);
    const positions = Array.from({ length: Math.max(0, last - first) }, (_, offset) => layout.at(first + offset));
    this.panes.forEach((pane, at) => {
      const rows = pane.firstChild?.firstChild as HTMLElement;
      rows.style.top = `${first * ROW_HEIGHT}px`;
      const draw = ({ run, row, isOld }: (typeof positions)[number]) => {
        if (run.fold) return h("div", { class: "ih-row ih-folded", "data-fold": run.start }, `⋯ ${run.fold}`);
        const isRemoved = !content.split && /[-<]/.test(content.diff?.kinds[row] ?? "");
        return this.row(content, row, at === 0 || isOld || isRemoved ? "before" : "after");
      };
      fill(rows, ...(pane.hidden ? [] : positions.map(draw)));
    });
  }

  private row(content: Content, row: number, side: "before" | "after"): HTMLElement {
    const { diff } = content;
    const doc = content[side];
    const line = diff ? (side === "before" ? diff.left : diff.right)[row] : row;
    if (line < 0) return h("div", diff?.kinds[row] === " " ? "ih-row" : "ih-row ih-absent");
    const { selection, isLit, gutter } = this.decorations;
    const [sign, change] = SIGNS[diff?.kinds[row] ?? ""] ?? ["", ""];
    const related = selection?.doc === doc && selection.related.has(line);
    const classes = [
      "ih-row",
      change && `ih-${change} ih-${side}`,
      selection?.doc === doc && selection.line === line && "ih-selected",
      row === this.cursor && "ih-current",
      isLit?.({ doc, line }) && "ih-lit",
      doc.depths[line] && `ih-loop ih-loop-${Math.min(doc.depths[line], 3)}`,
    ];
    const marks = diff?.marks[row]?.[side === "before" ? 0 : 1];
    const columns = Math.floor(this.columns / (content.split && diff ? 2 : 1)) - GUTTER_COLUMNS;
    const half = change === "modified" || change === "moved" ? (side === "before" ? "−" : "+") : " ";
    return h(
      "div",
      { class: classes.filter(Boolean).join(" "), "data-line": line, "data-side": side },
      h(
        "span",
        { class: "ih-gutter", title: doc.depths[line] > 0 && `In ${plural(doc.depths[line], "loop")}` },
        gutter?.doc === doc.name && amount(gutter.ops[line]),
        `${line + 1} ${sign || " "}${half}`.padStart(gutter?.doc === doc.name ? 10 : 0),
      ),
      ...highlight(doc.lines[line], doc.language, {
        marks,
        hits: this.hits({ doc, line }),
        columns,
        value: related ? selection.value : undefined,
      }),
    );
  }
}
