/** The editor of the MLIR passes that `optimize` stands for. */

import { button, h } from "../dom";
import type { Catalog } from "../protocol";
import { type Memo, note } from "../state/memo";
import type { Store } from "../state/store";
import type { Panel } from "./panel";

export function pipeline(store: Store, memo: Memo): Panel {
  const set = (next: string[]) => store.setPipeline(next);

  const item = (name: string, at: number, passes: string[]) => {
    const others = passes.toSpliced(at, 1);
    const move = (arrow: string, to: number, where: string) =>
      button(arrow, () => set(others.toSpliced(to, 0, name)), {
        disabled: !passes[to],
        "aria-label": `Move ${name} ${where}`,
      });
    return h(
      "span",
      "ih-chip",
      h("code", { title: name }, name.replace(/\{.*\}/, "{…}")),
      move("←", at - 1, "earlier"),
      move("→", at + 1, "later"),
      button("×", () => set(others), { "aria-label": `Remove ${name}` }),
    );
  };

  const adder = ({ names }: Catalog) => {
    const options = ["Add a pass…", ...names].map((name) => h("option", {}, name));
    const menu = h("select", { "aria-label": "Add a pass", "data-id": "add" }, ...options);
    menu.onchange = () => set([...(store.pipeline ?? []), menu.value]);
    return [menu];
  };

  const draw = () => {
    const passes = store.pipeline;
    if (!passes) return [note("Waiting for the new options…")];
    return [
      note("The MLIR passes that optimize stands for, in order."),
      h("div", "ih-line-up", ...passes.map(item), ...memo.draw({ kind: "GetCatalog" }, "", adder)),
    ];
  };
  return { name: "Pipeline", draw };
}
