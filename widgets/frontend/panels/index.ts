/** The tabs under the IR. The kernel lists most panels; one that needs controls of its own is a file here. */

import { button, h, refill } from "../dom";
import type { Gutter } from "../protocol";
import { Memo } from "../state/memo";
import type { Store } from "../state/store";
import type { SourceView } from "../step/source";
import { answered } from "./answered";
import { COMPARE, comparison } from "./compare";
import type { Panel } from "./panel";
import { pipeline } from "./pipeline";

export class Panels {
  private readonly tabs = h("div", { class: "ih-tabs ih-panel-tabs", role: "tablist", "aria-label": "Panel" });
  private readonly body = h("div", { class: "ih-panel", role: "tabpanel" });
  private readonly panels: Panel[];
  readonly element: HTMLElement;
  /** The open panel's gutter. If the reader closes it, it stays closed until they come back to the panel. */
  private offered?: Gutter;

  constructor(
    private readonly store: Store,
    private readonly source: SourceView,
  ) {
    const { about, backend } = store;
    const memo = new Memo(store, "panel");
    this.panels = [
      { name: "Source", draw: () => [] }, // it stays in the page, to keep its scroll and its links
      ...about.panels.map((tab) => answered(store, memo, tab)),
      ...(backend.live || about.isComparison ? [comparison(store, memo)] : []),
      ...(backend.live && !about.isReadOnly ? [pipeline(store, memo)] : []),
    ];
    if (about.isComparison) store.panel ||= COMPARE;
    this.element = h("div", "ih-panels", this.tabs, source.element, this.body);
  }

  draw(): void {
    const offered = this.panels.filter((panel) => panel.isOffered?.() ?? true);
    const open = offered.find((panel) => panel.name === this.store.panel) ?? this.panels[0];
    const content = open.draw().filter(Boolean);
    const gutter = open.gutter?.();
    this.source.element.hidden = open !== this.panels[0] && !gutter;
    this.body.hidden = open === this.panels[0];
    this.element.classList.toggle("ih-beside", Boolean(gutter));
    const isSame =
      content.length === this.body.children.length && content.every((child, at) => child === this.body.children[at]);
    if (!isSame) refill(this.body, ...content);
    if (gutter && gutter !== this.offered) this.store.showGutter(gutter);
    this.offered = gutter;
    refill(this.tabs, ...offered.map((panel) => this.tab(panel, panel === open)));
  }

  private tab(panel: Panel, isOpen: boolean): HTMLElement {
    const count = panel.count?.();
    const open = () => {
      this.store.panel = panel.name;
      this.draw();
    };
    return button(count ? `${panel.name} (${count})` : panel.name, open, {
      role: "tab",
      class: panel.isNotable && count ? "ih-notable" : undefined,
      "data-id": panel.name,
      "aria-selected": `${isOpen}`,
    });
  }
}
