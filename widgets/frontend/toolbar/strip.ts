/** The strip of figures at the top, each a way into its panel. They are worked out after the pass list, in turn. */

import { h, refill } from "../dom";
import type { Figure, GetFigure, PanelTab } from "../protocol";
import { Memo } from "../state/memo";
import type { Store } from "../state/store";

export class Strip {
  readonly element = h("div", { class: "ih-strip", role: "group", "aria-label": "Figures" });
  private readonly memo: Memo;
  private drawn = "";

  constructor(private readonly store: Store) {
    this.memo = new Memo(store, "figures");
  }

  private question({ name }: PanelTab): GetFigure {
    const { options, isCheckedAtAnyCost, measured } = this.store;
    return { kind: "GetFigure", name, options, checkAtAnyCost: isCheckedAtAnyCost, measures: measured === name };
  }

  draw(): void {
    const { store, memo } = this;
    const tabs = store.about.panels.filter(({ name, figure }) => figure && store.view.panels.includes(name));
    const states = tabs.map((tab) => memo.state(this.question(tab)));
    const figures = states.map((state) => (state?.is === "known" ? state.answer : undefined));
    const next = states.findIndex((state) => !state || state.is === "waiting");
    const open = tabs.find(({ name }) => name === store.panel);
    if (open) memo.ask(this.question(open), "Working");
    if (next >= 0 && (store.view.isSmall || store.isCompiled || figures.some(Boolean))) {
      memo.wonder(this.question(tabs[next]), "Working out the figures", next === 0);
    }
    store.learnOf(figures.find((figure) => figure?.failure)?.failure);
    const key = JSON.stringify([store.failure !== null, tabs, figures]);
    if (key !== this.drawn)
      refill(this.element, ...tabs.map((tab, at) => !store.failure && this.chip(tab, figures[at])));
    this.drawn = key;
  }

  private chip({ name, figure: label }: PanelTab, figure?: Figure): HTMLElement {
    const attributes = {
      type: "button",
      class: figure?.isNotable ? "ih-notable" : undefined,
      "data-id": `figure ${name}`,
      title: `Open ${name}`,
      onclick: () => this.store.openPanel(name),
    };
    return h("button", attributes, `${label} `, h("b", {}, figure?.text ?? "…"));
  }
}
