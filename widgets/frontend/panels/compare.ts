/** The pinned run beside the one in view. */

import { button, type Child, duration, h } from "../dom";
import type { Compared, Stage } from "../protocol";
import { type Memo, note } from "../state/memo";
import type { Store } from "../state/store";
import { block } from "./blocks";
import type { Panel } from "./panel";

export const COMPARE = "Compare";

export function comparison(store: Store, memo: Memo): Panel {
  const pair = () => ({ options: store.options, other: store.pinned?.token ?? null });

  const link = ({ name, label }: Stage) => {
    const question = () => ({ kind: "GetComparison", ...pair(), stage: name }) as const;
    const show = async () => {
      const answer = await store.ask("comparison", question(), "Comparing");
      await store.showComparison(answer, "a", true);
    };
    return button(label, () => show().catch(store.fail), {
      class: "ih-link",
      disabled: !store.backend.canAnswer(question()),
    });
  };

  const content = (answer: Compared): Child[] => {
    if (store.pinned === null && !store.cursor.isTouched && answer.texts.length === 2) {
      store.cursor.isTouched = true;
      store.showComparison(answer, "a", true);
    }
    return [
      h("div", "ih-finding", answer.summary),
      ...answer.signatures.map((text, at) => h("div", "ih-clip", h("code", { title: text }, `${"ab"[at]}: ${text}`))),
      h("div", "ih-line-up", "Diff at:", ...store.view.stages.map(link)),
      h(
        "div",
        "ih-line-up",
        ...memo.draw({ kind: "GetVerdict", ...pair() }, "Compare the results", ({ text }) => [h("b", {}, text)]),
        ...memo.draw({ kind: "GetTimes", ...pair() }, "Time both", ({ seconds }) => [
          `a runs in ${duration(seconds[0])}, b in ${duration(seconds[1])}`,
        ]),
      ),
      h(
        "div",
        "ih-line-up",
        ...memo.draw({ kind: "GetFirstDifference", ...pair() }, "Where do the values first part?", ({ blocks }) =>
          blocks.map((shown) => block(store, shown)),
        ),
      ),
      h("div", "ih-line-up ih-tables", ...answer.tables.map((table) => block(store, table))),
    ];
  };

  const draw = (): Child[] => {
    if (store.pinned === undefined)
      return [note("Press Pin, here or in another explorer, to compare that run with this one.")];
    if (store.pinned?.isOwn && store.pinned.identity === store.view.identity) {
      return [note("This run is pinned as a. Change some options to make b, or open Compare in another explorer.")];
    }
    if (store.edits.length) return [note("Waiting for the new options…")];
    return memo.draw({ kind: "GetComparison", ...pair(), stage: null }, "", content);
  };
  return { name: COMPARE, draw };
}
