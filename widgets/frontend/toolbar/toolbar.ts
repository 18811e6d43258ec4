/** The title, the stage tabs, the option controls, and the notices beneath them. */

import { type Attributes, button, type Child, download, fill, focusedNear, h, refill } from "../dom";
import { COMPARE } from "../panels/compare";
import type { Control, Departure, Edit, Overrides, Stage, Verdict } from "../protocol";
import type { Run, Store } from "../state/store";
import { ResultLine } from "./check";

const ALWAYS_SHOWN = ["optimize", "legalize_chlo_to_stablehlo", "no_nan", "fastmath", "module"];
const WAITING = "Waiting for the kernel, which answers when the running cell ends";

export class Toolbar {
  private readonly head = h("div", "ih-head");
  private readonly controls = h("div", "ih-controls");
  private readonly notices = h("div", { class: "ih-notices", role: "status" });
  readonly element = h("div", {}, this.head, this.controls, this.notices);
  private showsAll = false;
  /** What the reader has typed in each box and the kernel has not taken. It outlasts a redraw, and a refusal. */
  private readonly drafts = new Map<string, string>();
  private readonly boxes = new Map<string, HTMLInputElement>();
  private isRedrawing = false;
  private copied?: { identity: string; text: string; line: string };
  private verdict?: Verdict & { since?: Run };
  private readonly result: ResultLine;

  constructor(
    private readonly store: Store,
    private readonly flipFullWindow: () => void,
  ) {
    this.result = new ResultLine(store);
  }

  draw(): void {
    const { store } = this;
    const { about, view, backend } = store;
    const tab = ({ name, label }: Stage) =>
      button(label, () => store.load(name), { role: "tab", "aria-selected": `${name === view.stage.name}` });
    const versions = Object.entries(view.versions).map((pair) => pair.join(" "));
    const target = view.values.target === "auto" ? "" : `, ${view.values.target}`;
    const compiler = about.isReadOnly ? "" : `jax ${view.versions.jax}${target}`; // another one made read-only HLO
    refill(
      this.head,
      h("code", { class: "ih-title", title: view.signature }, view.title),
      h("div", { class: "ih-tabs", role: "tablist", "aria-label": "Stage" }, ...view.stages.map(tab)),
      h("span", { class: "ih-dim ih-push", title: versions.join("\n") }, compiler),
      button("Copy cell", () => this.copy(), { title: "Copy the magic line for these toggles and this step" }),
      backend.live &&
        button("Pin", () => this.pin().catch(store.fail), {
          title: "Keep this run, to compare any explorer's with it",
        }),
      backend.live && button("Save", () => this.save(), { title: "Download an offline report" }),
      button("⤢", this.flipFullWindow, {
        class: "ih-fill",
        title: "Fill the window, or go back",
        "aria-label": "Full window",
      }),
    );

    const shown = about.controls.filter((control) => ALWAYS_SHOWN.includes(control.name));
    const others = about.controls.filter((control) => !shown.includes(control));
    const more = () => {
      this.showsAll = !this.showsAll;
      this.draw();
    };
    const typingIn = [...this.boxes.values()].find((box) => box === focusedNear(box));
    this.isRedrawing = true;
    refill(
      this.controls,
      ...shown.map((control) => this.control(control)),
      others.length && button("more…", more, { class: "ih-link", "aria-expanded": `${this.showsAll}` }),
      this.showsAll && h("div", "ih-more", ...others.map((control) => this.control(control)), this.flags()),
    );
    typingIn?.focus({ preventScroll: true });
    this.isRedrawing = false;
  }

  private control({ name, choices, help, needsEnzyme }: Control): HTMLElement {
    const { store } = this;
    const lacking = needsEnzyme ? store.about.noEnzyme : "";
    const value = store.value(name);
    const isPending = value !== store.view.values[name];
    const common = {
      "data-id": name,
      name,
      "data-pending": isPending,
      disabled: Boolean(lacking) || !store.backend.live,
    };
    const title = lacking || help;
    const set = (next: string) => store.setOption(name, next);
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
    if (!choices.length) {
      const attributes = { ...common, size: name === "excluded_passes" ? 28 : 5 };
      return h(
        "label",
        { title },
        name,
        this.box(name, value, attributes, (text) => ({ kind: "SetOption", name, value: text })),
      );
    }
    const menu = h("select", common, ...[...new Set([...choices, value])].map(option));
    menu.onchange = () => set(menu.value);
    return h("label", { title }, name, menu);
  }

  private flags(): HTMLElement {
    const { view, backend } = this.store;
    const attributes = { "data-id": "flags", size: 40, placeholder: "xla_name=value …", disabled: !backend.live };
    const box = this.box("flags", view.flags, attributes, (text) => ({ kind: "SetFlags", text }));
    return h("label", { title: "Passed to XLA" }, "XLA flags", box);
  }

  /** The same element every time, so that the caret stays. Enter submits it, as does leaving it after typing. */
  private box(name: string, value: string, attributes: Attributes, edit: (text: string) => Edit): HTMLElement {
    const box = this.boxes.get(name) ?? h("input", { ...attributes, type: "text" });
    const show = () => {
      if (box.value !== (this.drafts.get(name) ?? value)) box.value = this.drafts.get(name) ?? value;
    };
    const submit = async () => {
      const text = box.value;
      delete box.dataset.isTyped;
      this.store.edit(edit(text));
      await this.store.settled();
      if (this.store.error || this.drafts.get(name) !== text) return;
      this.drafts.delete(name);
      this.draw();
    };
    box.oninput = () => {
      box.dataset.isTyped = "true";
      this.drafts.set(name, box.value);
    };
    box.onkeyup = ({ key }) => {
      if (key === "Escape" && this.drafts.delete(name)) {
        delete box.dataset.isTyped;
        show();
      } else if (key === "Enter" && this.drafts.has(name)) submit();
    };
    box.onblur = () => box.dataset.isTyped && !this.isRedrawing && submit();
    this.boxes.set(name, box);
    show();
    return box;
  }

  drawNotices(): void {
    const { store } = this;
    const { view, about, backend } = store;
    const notice = (kind: string, ...children: Child[]) => h("div", `ih-notice ih-${kind}`, ...children);
    const isKeptWaiting = backend.isKeptWaiting && (store.requests.progress || store.cursor.isLoading);
    const progress = store.cellProgress || (isKeptWaiting ? WAITING : store.requests.progress);
    const departures = (isIdle: boolean) =>
      view.departures.filter((each) => each.isIdle === isIdle).map((each) => this.departure(each));
    const versions = Object.entries(view.versions).map((pair) => pair.join(" "));
    // A kernel reads no widget message while a cell runs. Progress redraws the button, which could lose a click.
    const stop = store.cellProgress
      ? h("span", "ih-dim", "Interrupt the kernel to stop.")
      : button(isKeptWaiting ? "Cancel" : "Stop", () => backend.stopAll(), { onpointerdown: () => backend.stopAll() });
    refill(
      this.notices,
      h(
        "div",
        "ih-status",
        h("span", "ih-dim ih-fidelity", view.fidelity),
        ...departures(false),
        departures(true).length && h("span", "ih-dim", "No effect here:"),
        ...departures(true),
        store.previous && !about.isReadOnly && this.sinceToggle(store.previous.options),
        progress && h("span", "ih-progress ih-push", h("span", "ih-spinner"), h("span", {}, progress)),
        progress && backend.live && stop,
      ),
      this.result.draw(),
      !backend.live && h("div", "ih-status ih-dim", `A read-only report of ${view.cell} · ${versions.join(", ")}`),
      this.showsAll && about.noEnzyme && notice("info", `Some toggles are disabled. ${about.noEnzyme}`),
      this.copied?.identity === view.identity &&
        notice("info", this.copied.text, h("code", "ih-cell", this.copied.line)),
      ...view.warnings.map((warning) => notice("warning", `Warning: ${warning}`)),
      store.error && notice("error", h("pre", {}, store.error)),
      store.failure &&
        notice(
          "error",
          h("b", {}, `${store.failure.name} failed.`),
          h("pre", {}, store.failure.message),
          store.failure.reproducer && h("div", {}, "Reproducer: ", h("code", "ih-cell", store.failure.reproducer)),
          this.reducing(store.failure.panel),
        ),
    );
  }

  private reducing(panel: string): HTMLElement | false {
    const isOffered = this.store.about.panels.some(({ name }) => name === panel);
    return (
      isOffered &&
      button("Reduce it", () => this.store.measure(panel), { title: "Find a smaller program that fails so" })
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
      this.drawNotices();
    };
    const show = async () => {
      const question = { kind: "GetComparison", options, other, stage: stage.name } as const;
      await store.showComparison(await store.ask("comparison", question, "Comparing"), "before the toggle");
    };
    const known = this.verdict?.since === store.previous && this.verdict;
    return fill(
      h("span", "ih-toggled"),
      button("What did my toggle change?", () => show().catch(store.fail), { class: "ih-link" }),
      known
        ? h("b", { class: "ih-verdict", "data-verdict": known.verdict }, known.text)
        : button("Did it change the answer?", () => check().catch(store.fail), { class: "ih-link" }),
    );
  }

  private async copy(): Promise<void> {
    if (this.store.edits.length) await this.store.settled();
    const { view, about, cursor } = this.store;
    const address = cursor.row?.address ?? view.stage.name;
    const parts = [view.cell, about.output && `-o ${about.output}`, address !== about.stage && `--at ${address}`];
    this.copied = { identity: view.identity, text: "Copied: ", line: parts.filter(Boolean).join(" ") };
    try {
      await navigator.clipboard.writeText(this.copied.line);
    } catch {
      this.copied.text = "The browser refused the clipboard. Copy this: ";
    }
    this.drawNotices();
  }

  private async pin(): Promise<void> {
    if (this.store.edits.length) await this.store.settled();
    this.store.backend.tell({ kind: "Pin", options: this.store.options });
    this.store.panel = COMPARE;
    this.store.tell("panel");
  }

  private save(): void {
    const question = { kind: "GetReport", options: this.store.options } as const;
    this.store.requests
      .ask("report", question, { label: "Writing the report" })
      .then(({ html }) => download("ipyhlo-report.html", "text/html", html), this.store.fail);
  }
}
