/** The title, the stage tabs, the option controls, and the notices beneath them. */

import { ResultLine } from "./check";
import { button, type Child, fill, h, refill } from "./dom";
import type { Control, Overrides } from "./protocol";
import { STAGE_LABELS, type Store } from "./store";

const ALWAYS_SHOWN = ["optimize", "legalize_chlo_to_stablehlo", "no_nan", "fastmath", "module"];

export class Toolbar {
  private readonly head = h("div", "ih-head");
  private readonly controls = h("div", "ih-controls");
  private readonly notices = h("div", { class: "ih-notices", role: "status" });
  readonly element = h("div", {}, this.head, this.controls, this.notices);
  private showsAll = false;
  private copied?: { cell: string; text: string };
  private verdict?: { options: Overrides; text: string; kind: string };
  private readonly result: ResultLine;

  constructor(private readonly store: Store) {
    this.result = new ResultLine(store);
  }

  draw(): void {
    const { store } = this;
    const { about, view, backend } = store;
    const tab = (stage: string) =>
      button(STAGE_LABELS[stage], () => store.load(stage), { role: "tab", "aria-selected": `${stage === view.stage}` });
    const versions = Object.entries(about.versions).map((pair) => pair.join(" "));
    const target = view.values.target === "auto" ? "" : `, ${view.values.target}`;
    refill(
      this.head,
      h("code", { class: "ih-title", title: about.signature }, about.title),
      h("div", { class: "ih-tabs", role: "tablist", "aria-label": "Stage" }, ...about.stages.map(tab)),
      h("span", { class: "ih-dim ih-push", title: versions.join("\n") }, `jax ${about.versions.jax}${target}`),
      button("Copy cell", () => this.copy(), { title: "Copy the magic line for these toggles" }),
      backend.live && button("Pin", () => this.pin(), { title: "Keep this run, to compare others with it" }),
      backend.live && button("Save", () => this.save(), { title: "Download an offline report" }),
    );

    const shown = about.controls.filter((control) => ALWAYS_SHOWN.includes(control.name));
    const others = about.controls.filter((control) => !shown.includes(control));
    const more = () => {
      this.showsAll = !this.showsAll;
      this.draw();
    };
    refill(
      this.controls,
      ...shown.map((control) => this.control(control)),
      others.length && button("more…", more, { class: "ih-link", "aria-expanded": `${this.showsAll}` }),
      this.showsAll && h("div", "ih-more", ...others.map((control) => this.control(control)), this.flags()),
    );
  }

  private control({ name, choices, help, enzyme }: Control): HTMLElement {
    const { store } = this;
    const lacking = enzyme ? store.about.noEnzyme : "";
    const value = store.value(name);
    const common = { "data-id": name, name, disabled: Boolean(lacking) || !store.backend.live };
    const title = lacking || help;
    const set = (next: string) => store.setOptions({ [name]: next });
    if (choices.join() === "true,false") {
      const box = h("input", { ...common, type: "checkbox", checked: value === "true" });
      box.onchange = () => set(String(box.checked));
      return h("label", { title }, box, name);
    }
    const option = (choice: string) => {
      const label =
        name === "optimize" && choice === "true" ? `true (${store.about.noEnzyme ? "basic" : "enzyme"})` : choice;
      const disabled = choice === "enzyme" && Boolean(store.about.noEnzyme);
      return h("option", { value: choice, selected: choice === value, disabled }, label);
    };
    const field = choices.length
      ? h("select", common, ...[...new Set([...choices, value])].map(option))
      : h("input", { ...common, type: "text", value, size: name === "excluded_passes" ? 28 : 5 });
    field.onchange = () => set(field.value);
    return h("label", { title }, name, field);
  }

  private flags(): HTMLElement {
    const { flags } = this.store.view;
    const value = Object.entries(flags).map((pair) => pair.join("="));
    const disabled = !this.store.backend.live;
    const field = h("input", { type: "text", "data-id": "flags", size: 40, value: value.join(" "), disabled });
    field.placeholder = "xla_name=value …";
    field.onchange = () => {
      const changes: Overrides = Object.fromEntries(Object.keys(flags).map((name) => [name, null]));
      for (const [, name, given] of field.value.matchAll(/([\w-]+)(?:\s*=\s*("[^"]*"|\S*))?/g)) {
        changes[name] = given ?? "true";
      }
      this.store.setOptions(changes);
    };
    return h("label", { title: "Passed to XLA" }, "XLA flags", field);
  }

  drawNotices(): void {
    const { store } = this;
    const { view, about, backend } = store;
    const notice = (kind: string, ...children: Child[]) => h("div", `ih-notice ih-${kind}`, ...children);
    const messages = [...store.progress.values()];
    const progress = messages.find((text) => text.startsWith("XLA:")) ?? messages.at(-1);
    const versions = Object.entries(about.versions).map((pair) => pair.join(" "));
    // A kernel reads no widget message while a cell runs. Progress redraws the button, which could lose a click.
    const stop = store.progress.has("cell")
      ? h("span", "ih-dim", "Interrupt the kernel to stop.")
      : button("Stop", () => backend.stop(), { onpointerdown: () => backend.stop() });
    refill(
      this.notices,
      h(
        "div",
        "ih-status",
        h("span", "ih-dim ih-fidelity", view.fidelity),
        store.previous && !about.isDump && this.sinceToggle(store.previous),
        progress && h("span", "ih-progress ih-push", h("span", "ih-spinner"), h("span", {}, progress)),
        progress && backend.live && stop,
      ),
      this.result.draw(),
      !backend.live && h("div", "ih-status ih-dim", `A read-only report of ${view.cell} · ${versions.join(", ")}`),
      this.showsAll && about.noEnzyme && notice("info", `Some toggles are disabled. ${about.noEnzyme}`),
      this.copied?.cell === view.cell && notice("info", this.copied.text, h("code", "ih-cell", view.cell)),
      ...view.warnings.map((warning) => notice("warning", `Warning: ${warning}`)),
      store.error && notice("error", h("pre", {}, store.error)),
      view.failure &&
        notice(
          "error",
          h("b", {}, `${view.failure.pass} failed.`),
          h("pre", {}, view.failure.message),
          view.failure.reproducer && h("div", {}, "Reproducer: ", h("code", "ih-cell", view.failure.reproducer)),
        ),
    );
  }

  private sinceToggle(other: Overrides): HTMLElement {
    const { store } = this;
    const { options } = store;
    const check = async () => {
      const answer = await store.ask("analysis", "results", { options, other }, "Running both pipelines");
      this.verdict = { options, kind: answer.verdict, text: `${answer.verdict}: ${answer.text}` };
      this.drawNotices();
    };
    const show = async () => {
      const answer = await store.ask("analysis", "compare", { options, other, stage: store.view.stage }, "Comparing");
      if (answer.texts.length < 2) throw new Error("One of the two runs did not reach this stage.");
      await store.showComparison(answer, "before the toggle");
    };
    return fill(
      h("span", "ih-toggled"),
      button("What did my toggle change?", () => show().catch(store.fail), { class: "ih-link" }),
      this.verdict?.options === options
        ? h("b", { class: "ih-verdict", "data-verdict": this.verdict.kind }, this.verdict.text)
        : button("Did it change the answer?", () => check().catch(store.fail), { class: "ih-link" }),
    );
  }

  private async copy(): Promise<void> {
    const { cell } = this.store.view;
    this.copied = { cell, text: "Copied: " };
    try {
      await navigator.clipboard.writeText(cell);
    } catch {
      this.copied.text = "The browser refused the clipboard. Copy this: ";
    }
    this.drawNotices();
  }

  private pin(): void {
    this.store.pinned = this.store.options;
    this.store.panel = "Compare";
    this.store.tell("panel");
  }

  private save(): void {
    this.store.ask("report", "report", { options: this.store.options }, "Writing the report").then(({ html }) => {
      const href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
      h("a", { href, download: "ipyhlo-report.html" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    }, this.store.fail);
  }
}
