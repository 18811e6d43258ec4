/** The tabs of the top-level views, and beside them those of the open view: its stages, or its panels. */

import { button, type Child, h, refill } from "../dom";
import type { Panels } from "../panels";
import type { Store } from "../state/store";

const PASSES = "Passes";

export class Navigation {
  readonly element = h("div", "ih-views");
  /** The panel that each view was last left at. */
  private readonly places = new Map<string, string>();
  private drawn = "";

  constructor(
    private readonly store: Store,
    private readonly panels: Panels,
  ) {}

  draw(): void {
    const { store } = this;
    const { offered, open } = this.panels;
    const { stage, stages } = store.view;
    if (open) this.places.set(open.view, open.name);
    const key = JSON.stringify([offered.map(({ name }) => name), open?.name, stage.name, stages]);
    if (key === this.drawn) return;
    this.drawn = key;

    const tab = (label: string, isOpen: boolean, go: () => void) =>
      button(label, go, { role: "tab", "aria-selected": `${isOpen}` });
    const list = (label: string, tabs: Child[]) =>
      h("div", { class: `ih-tabs ih-${label.toLowerCase()}s`, role: "tablist", "aria-label": label }, ...tabs);
    const within = (view: string) => offered.filter((panel) => panel.view === view).map(({ name }) => name);
    const enter = (view: string) => {
      const names = within(view);
      store.openPanel(names.find((name) => name === this.places.get(view)) ?? names[0] ?? "");
    };
    const views = [PASSES, ...new Set(offered.map(({ view }) => view))];
    const siblings = open ? within(open.view).filter((name) => name !== open.view) : [];
    const inner = open
      ? siblings.map((name) => tab(name, name === open.name, () => store.openPanel(name)))
      : stages.map(({ name, label }) => tab(label, name === stage.name, () => store.load(name)));
    refill(
      this.element,
      list(
        "Section",
        views.map((view) => tab(view, view === (open?.view ?? PASSES), () => enter(view))),
      ),
      inner.length && list(open ? "Question" : "Stage", inner),
    );
  }
}
