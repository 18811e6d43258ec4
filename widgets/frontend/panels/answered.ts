/** Any panel whose content the kernel works out. */

import { type Child, h } from "../dom";
import type { Block, Content, GetPanel, PanelTab } from "../protocol";
import type { Memo } from "../state/memo";
import type { Store } from "../state/store";
import { block } from "./blocks";
import type { Panel } from "./panel";

/** The sentence and what to do stay in sight, and what lies between them scrolls. */
export function laidOut(store: Store, blocks: Block[], lead: Child[] = []): Child[] {
  const start = blocks[0]?.kind === "Headline" ? 1 : 0;
  const advice = blocks.findIndex(({ kind }) => kind === "Advice");
  const drawn = blocks.map((shown) => block(store, shown));
  const [middle, ending] = advice < 0 ? [drawn.slice(start), []] : [drawn.slice(start, advice), drawn.slice(advice)];
  return [...drawn.slice(0, start), h("div", "ih-middle", ...lead, ...middle), h("div", "ih-ending", ...ending)];
}

export function answered(store: Store, memo: Memo, { name, view, button }: PanelTab): Panel {
  const question = (): GetPanel => ({
    kind: "GetPanel",
    name,
    options: store.options,
    checkAtAnyCost: store.isCheckedAtAnyCost && !button,
    measures: store.measured === name,
  });
  // Each answer is drawn once, so that a flame graph keeps its zoom while the rest of the page changes.
  const drawn = new WeakMap<Content, Child[]>();
  const draw = (content: Content) => {
    if (!drawn.has(content)) drawn.set(content, laidOut(store, content.blocks));
    return drawn.get(content) ?? [];
  };
  return {
    name,
    view,
    isOffered: () => store.view.panels.includes(name) || store.failure?.panel === name,
    draw: () => memo.draw(question(), store.measured === name ? "" : button, draw),
    gutter: () => memo.known(question())?.gutter ?? undefined,
  };
}
