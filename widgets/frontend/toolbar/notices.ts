/** What the reader must know of the run in view: how it departs from jax.jit, its warnings, and its failure. */

import { button, type Child, h, refill } from "../dom";
import type { Departure, Failure, Overrides, Verdict } from "../protocol";
import type { Run, Store } from "../state/store";
import { ResultLine } from "./check";

const WAITING = "Waiting for the kernel, which answers when the running cell ends";

export const notice = (kind: string, ...children: Child[]) => h("div", `ih-notice ih-${kind}`, ...children);

export class Notices {
  readonly element = h("div", { class: "ih-notices", role: "status" });
  /** The work under way, or else the compiler's version. */
  readonly progress = h("div", { class: "ih-progress", role: "status" });
  private verdict?: Verdict & { since?: Run };
  private readonly result: ResultLine;

  constructor(private readonly store: Store) {
    this.result = new ResultLine(store);
  }

  /** `more` are the toolbar's own. */
  draw(...more: Child[]): void {
    const { store } = this;
    const { view, about, backend } = store;
    const departures = (isIdle: boolean) =>
      view.departures.filter((each) => each.isIdle === isIdle).map((each) => this.departure(each));
    const versions = Object.entries(view.versions).map((pair) => pair.join(" "));
    const check = this.result.draw();
    this.drawProgress(versions);
    refill(
      this.element,
      h(
        "div",
        "ih-status",
        (!store.failure || view.departures.length > 0) && h("span", "ih-dim ih-fidelity", view.fidelity),
        ...departures(false),
        departures(true).length && h("span", "ih-dim", "No effect here:"),
        ...departures(true),
        store.previous && !about.isReadOnly && this.sinceToggle(store.previous.options),
      ),
      !store.failure && check,
      !backend.live &&
        h(
          "div",
          "ih-status ih-dim",
          `A read-only report of ${view.cell}`,
          versions.length && ` · ${versions.join(", ")}`,
        ),
      ...more,
      ...view.warnings.map((warning) => notice("warning", `Warning: ${warning}`)),
      store.error && notice("error", h("pre", {}, store.error)),
      store.failure && this.failure(store.failure),
    );
  }

  private drawProgress(versions: string[]): void {
    const { store } = this;
    const { view, about, backend } = store;
    const isKeptWaiting = backend.isKeptWaiting && (store.requests.progress || store.cursor.isLoading);
    const progress = store.cellProgress || (isKeptWaiting ? WAITING : store.requests.progress);
    // A kernel reads no widget message while a cell runs. Progress redraws the button, which could lose a click.
    const stop = store.cellProgress
      ? h("span", "ih-dim", "Interrupt the kernel to stop.")
      : button(isKeptWaiting ? "Cancel" : "Stop", () => backend.stopAll(), { onpointerdown: () => backend.stopAll() });
    const compiler = about.isReadOnly ? "" : `jax ${view.versions.jax}`; // another one made read-only HLO
    refill(
      this.progress,
      ...(progress
        ? [h("span", "ih-spinner"), h("span", { class: "ih-clip", title: progress }, progress), backend.live && stop]
        : [h("span", { class: "ih-dim ih-clip", title: versions.join("\n") }, compiler)]),
    );
  }

  private failure({ name, message, reproducer, panel }: Failure): HTMLElement {
    const { store } = this;
    const reduce =
      store.about.panels.some((tab) => tab.name === panel) &&
      button("Reduce it", () => store.measure(panel), { title: "Find a smaller program that fails so" });
    const opening = reproducer && ["To open its reproducer, run", h("code", "ih-cell", `%code_ir ${reproducer}`)];
    return notice(
      "error",
      h("b", {}, `${name} failed.`),
      h("pre", {}, message),
      h("div", "ih-line-up", reduce, ...(opening || [])),
    );
  }

  private departure({ text, undo }: Departure): HTMLElement {
    const { store } = this;
    const isPending = store.edits.some((edit) => edit === undo);
    const attributes = { "aria-label": `Undo ${text}`, "data-id": `undo ${text}`, disabled: isPending };
    const cross = undo && store.backend.live && button("×", () => store.edit(undo), attributes);
    return h("span", "ih-chip ih-departure", h("code", {}, text), cross);
  }

  private sinceToggle(other: Overrides): HTMLElement {
    const { store } = this;
    const { options, stage } = store.view;
    const check = async () => {
      const answer = await store.ask("verdict", { kind: "GetVerdict", options, other }, "Running both pipelines");
      this.verdict = { ...answer, since: store.previous };
      store.tell("status");
    };
    const show = async () => {
      const question = { kind: "GetComparison", options, other, stage: stage.name } as const;
      await store.showComparison(await store.ask("comparison", question, "Comparing"), "before the toggle");
      store.openPanel("");
    };
    const known = this.verdict?.since === store.previous && this.verdict;
    return h(
      "span",
      "ih-toggled",
      button("What did my toggle change?", () => show().catch(store.fail), { class: "ih-link" }),
      known
        ? h("b", { class: "ih-verdict", "data-verdict": known.verdict }, known.text)
        : button("Did it change the answer?", () => check().catch(store.fail), { class: "ih-link" }),
    );
  }
}
