/** The pinned run beside the one in view. */

import { button, type Child, h } from "../dom";
import type { Overview, Stage } from "../protocol";
import { type Memo, note } from "../state/memo";
import type { Store } from "../state/store";
import { laidOut } from "./answered";
import { block } from "./blocks";
import type { Panel } from "./panel";

export const COMPARE = "Compare";

export function comparison(store: Store, memo: Memo): Panel {
  const pair = () => ({ options: store.options, other: store.pinned?.token ?? null });
  const row = (tag: "th" | "td", ...cells: Child[]) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const across = (label: string, content: Child[]) =>
    h("tr", {}, h("td", {}, label), h("td", { colspan: 3 }, h("div", "ih-line-up", ...content)));

  const link = ({ name, label }: Stage) =>
    button(label, () => store.compareWithPinned(name).then(() => store.openPanel(""), store.fail), {
      class: "ih-link",
      disabled: !store.backend.canAnswer({ kind: "GetComparison", ...pair(), stage: name }),
    });

  const unrun = (why: string) => h("span", "ih-dim", `not compared: ${why}`);

  const byRunning = (answer: Overview) => {
    const timing = { kind: "GetTimes", ...pair() } as const;
    const times = memo.known(timing);
    const judging = { kind: "GetVerdict", ...pair() } as const;
    const isUnasked = answer.isCheapToRun && store.backend.live;
    const parting = memo.draw({ kind: "GetFirstDifference", ...pair() }, "Where do the values first part?", () => []);
    const verdict = memo.draw(judging, isUnasked ? "" : "Compare the results", ({ text, verdict }) => [
      h("b", { class: "ih-verdict", "data-verdict": verdict }, text),
      ...(verdict === "identical" ? [] : parting),
    ]);
    const offer = () =>
      across(
        "Time (measured)",
        memo.draw(timing, "Time both", () => []),
      );
    return [times ? row("td", "Time (measured)", ...times.cells) : offer(), across("Results", verdict)];
  };

  const figures = (answer: Overview) => {
    const side = (at: number) => h("span", { title: answer.signatures[at] }, `${"ab"[at]}: ${answer.names[at]}`);
    return h(
      "table",
      "ih-figures",
      row("th", "", side(0), side(1), "Change"),
      ...answer.figures.map((cells) => row("td", ...cells)),
      ...(answer.obstacle ? [across("Results", [unrun(answer.obstacle)])] : byRunning(answer)),
    );
  };

  // The rest is drawn once, so that its folds stay open when an answer comes.
  let drawn: { answer: Overview; lead: HTMLElement; parts: Child[] } | undefined;
  const content = (answer: Overview): Child[] => {
    if (drawn?.answer !== answer) {
      const lead = h("div");
      const headline = { kind: "Headline" as const, text: answer.headline, pieces: [] };
      drawn = { answer, lead, parts: laidOut(store, [headline, ...answer.blocks], [lead]) };
      store.showFiles(answer.files);
      if (answer.line) store.showLine(answer.line);
      if (store.pinned === null && !store.cursor.isTouched) store.compareWithPinned(null).catch(() => undefined);
    }
    const parting = memo.known({ kind: "GetFirstDifference", ...pair() })?.blocks ?? [];
    drawn.lead.replaceChildren(
      figures(answer),
      ...parting.map((shown) => block(store, shown)),
      h("div", "ih-line-up", "The diff at:", ...store.view.stages.map(link)),
    );
    return drawn.parts;
  };

  const draw = (): Child[] => {
    if (store.pinned === undefined)
      return [note("Press Pin, here or in another explorer, to compare that run with this one.")];
    if (store.pinned?.isOwn && store.pinned.identity === store.view.identity) {
      return [note("This run is pinned as a. Change some options to make b, or open Compare in another explorer.")];
    }
    if (store.edits.length) return [note("Waiting for the new options…")];
    return memo.draw({ kind: "GetOverview", ...pair() }, "", content);
  };
  return { name: COMPARE, view: COMPARE, isOffered: () => true, draw };
}
