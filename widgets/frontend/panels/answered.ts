/** Any panel whose content the kernel works out. */

import type { Child } from "../dom";
import type { Content, GetPanel, PanelTab } from "../protocol";
import type { Memo } from "../state/memo";
import type { Store } from "../state/store";
import { block } from "./blocks";
import type { Panel } from "./panel";

export function answered(store: Store, memo: Memo, { name, button, isCounted, isNotable }: PanelTab): Panel {
  const question = (): GetPanel => ({
    kind: "GetPanel",
    name,
    options: store.options,
    checkAtAnyCost: store.isCheckedAtAnyCost && !button,
    measures: store.measured === name,
  });
  // Each answer is drawn once, so that a chart keeps its cursor while the rest of the page changes.
  const drawn = new WeakMap<Content, Child[]>();
  const draw = (content: Content) => {
    if (!drawn.has(content))
      drawn.set(
        content,
        content.blocks.map((shown) => block(store, shown)),
      );
    return drawn.get(content) ?? [];
  };
  return {
    name,
    isNotable,
    isOffered: () => store.view.panels.includes(name) || store.failure?.panel === name,
    draw: () => memo.draw(question(), store.measured === name ? "" : button, draw),
    gutter: () => memo.known(question())?.gutter ?? undefined,
    count() {
      const isCheap = store.view.isSmall || store.isCompiled;
      if (isCounted && isCheap) memo.wonder(question(), "XLA is compiling, for the findings");
      return memo.known(question())?.count;
    },
  };
}
