/** The editor of the MLIR passes that `optimize` stands for. */

import { button, type Child, h } from "../dom";
import type { Catalog } from "../protocol";
import { Memo, note } from "../state/memo";
import type { Store } from "../state/store";

export class PipelineEditor {
  private readonly memo: Memo;
  /** The same element every time, so that the reader's choice outlasts a redraw. */
  private readonly menu = h("select", { "aria-label": "A pass to add", "data-id": "add" });

  constructor(private readonly store: Store) {
    this.memo = new Memo(store, "view");
  }

  draw(): HTMLElement {
    const passes = this.store.pipeline;
    if (!passes) return h("div", "ih-pipeline", note("Waiting for the new options…"));
    return h(
      "div",
      "ih-pipeline ih-line-up",
      h("span", "ih-dim", "optimize runs"),
      ...passes.map((name, at) => this.item(name, at, passes)),
      ...this.memo.draw({ kind: "GetCatalog" }, "", (catalog) => this.adder(catalog)),
    );
  }

  private item(name: string, at: number, passes: string[]): HTMLElement {
    const others = passes.toSpliced(at, 1);
    const move = (arrow: string, to: number, where: string) =>
      button(arrow, () => this.store.setPipeline(others.toSpliced(to, 0, name)), {
        disabled: !passes[to],
        "aria-label": `Move ${name} ${where}`,
      });
    return h(
      "span",
      "ih-chip",
      h("code", { title: name }, name.replace(/\{.*\}/, "{…}")),
      move("←", at - 1, "earlier"),
      move("→", at + 1, "later"),
      button("×", () => this.store.setPipeline(others), { "aria-label": `Remove ${name}` }),
    );
  }

  /** Choosing adds nothing, since an arrow key chooses too. */
  private adder({ names }: Catalog): Child[] {
    const { menu, store } = this;
    if (!menu.length) menu.append(...names.map((name) => h("option", {}, name)));
    return [menu, button("Add the pass", () => store.setPipeline([...(store.pipeline ?? []), menu.value]))];
  }
}
