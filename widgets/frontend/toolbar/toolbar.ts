/** The top of the explorer: the title and its figures, the tabs, the option controls, and the notices beneath them. */

import { type Attributes, button, download, focusedNear, h, refill } from "../dom";
import type { Panels } from "../panels";
import { COMPARE } from "../panels/compare";
import type { Control, Edit } from "../protocol";
import type { Store } from "../state/store";
import * as fullWindow from "./full_window";
import { Navigation } from "./navigation";
import { Notices, notice } from "./notices";
import { PipelineEditor } from "./pipeline";
import { Strip } from "./strip";

export class Toolbar {
  private readonly title = h("code", "ih-title");
  private readonly controls = h("div", "ih-controls");
  private readonly drawers = h("div", "ih-drawers");
  readonly element: HTMLElement;
  readonly strip: Strip;
  private readonly navigation: Navigation;
  private readonly notices: Notices;
  private readonly pipeline: PipelineEditor;
  private drawer: "" | "more…" | "pipeline…" = "";
  /** What the reader has typed in each box and the kernel has not taken. It outlasts a redraw, and a refusal. */
  private readonly drafts = new Map<string, string>();
  private readonly boxes = new Map<string, HTMLInputElement>();
  private isRedrawing = false;
  private drawn: unknown[] = [];
  private copied?: { identity: string; text: string; line: string };

  constructor(
    private readonly store: Store,
    private readonly panels: Panels,
    flipFullWindow: () => void,
  ) {
    const { live } = store.backend;
    this.strip = new Strip(store);
    this.navigation = new Navigation(store, panels);
    this.notices = new Notices(store);
    this.pipeline = new PipelineEditor(store);
    const actions = h(
      "div",
      "ih-actions",
      button("Copy cell", () => this.copy(), { title: "Copy the cell, with these toggles and this step" }),
      live &&
        button("Pin", () => this.pin().catch(store.fail), {
          title: "Keep this run, to compare any explorer's with it",
        }),
      live && button("Save", () => this.save(), { title: "Download an offline report" }),
      fullWindow.isPossible() &&
        button("⤢", flipFullWindow, {
          class: "ih-fill",
          title: "Fill the window, or go back",
          "aria-label": "Full window",
        }),
    );
    this.element = h(
      "div",
      "ih-toolbar",
      h("div", "ih-head", this.title, this.strip.element, actions),
      h("div", "ih-nav", this.navigation.element, this.notices.progress),
      h("div", "ih-options", this.controls, this.notices.element, this.drawers),
    );
  }

  /** The controls stay as they are while only the list grows, or an open menu would close. */
  draw(): void {
    const { store } = this;
    const { about, view } = store;
    const stage = this.panels.open ? (view.stages.find((each) => each.needsXla) ?? view.stage) : view.stage;
    this.navigation.draw();
    this.title.textContent = view.title;
    this.title.title = `${view.title}\n${view.signature}`;
    const inputs = [view.identity, view.values.module, stage.name, store.edits, this.drawer, this.drafts.size];
    if (this.drawer !== "pipeline…" && inputs.every((input, at) => input === this.drawn[at])) return;
    this.drawn = inputs;

    const shown = about.controls.filter((control) => control.inFront.includes(stage.name));
    const others = about.controls.filter((control) => !shown.includes(control));
    const opener = (name: Toolbar["drawer"]) => {
      const flip = () => {
        this.drawer = this.drawer === name ? "" : name;
        this.draw();
        this.drawNotices();
      };
      return button(name, flip, { class: "ih-link", "aria-expanded": `${this.drawer === name}` });
    };
    const typingIn = [...this.boxes.values()].find((box) => box === focusedNear(box));
    this.isRedrawing = true;
    refill(
      this.controls,
      ...shown.map((control) => this.control(control)),
      store.backend.live && !about.isReadOnly && opener("pipeline…"),
      others.length && opener("more…"),
    );
    refill(
      this.drawers,
      this.drawer === "more…" && h("div", "ih-more", ...others.map((control) => this.control(control)), this.flags()),
      this.drawer === "pipeline…" && this.pipeline.draw(),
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
      const attributes = { ...common, size: name.endsWith("_passes") ? 28 : 5 };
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
    const { about, view } = this.store;
    const { copied } = this;
    this.notices.draw(
      this.drawer === "more…" && about.noEnzyme && notice("info", `Some toggles are disabled. ${about.noEnzyme}`),
      copied?.identity === view.identity && notice("info", copied.text, h("code", "ih-cell", copied.line)),
    );
  }

  private get address(): string {
    const { cursor, view } = this.store;
    return cursor.row?.address ?? view.stage.name;
  }

  /** A run that no magic made has no cell, so only the magic's line is copied. */
  private async copy(): Promise<void> {
    if (this.store.edits.length) await this.store.settled();
    const { view, about } = this.store;
    const magic = about.code.startsWith(" ") ? view.cell.slice(1) : view.cell;
    const parts = [magic, about.output && `-o ${about.output}`, this.address !== about.stage && `--at ${this.address}`];
    const line = parts.filter(Boolean).join(" ");
    this.copied = { identity: view.identity, text: about.code ? "Copied the cell, which starts: " : "Copied: ", line };
    try {
      await navigator.clipboard.writeText(line + about.code);
    } catch {
      this.copied.text = "The browser refused the clipboard. Put this in the cell: ";
    }
    this.drawNotices();
  }

  private async pin(): Promise<void> {
    if (this.store.edits.length) await this.store.settled();
    this.store.backend.tell({ kind: "Pin", options: this.store.options });
    this.store.openPanel(COMPARE);
  }

  private save(): void {
    const { options, panel } = this.store;
    const question = { kind: "GetReport", options, at: this.address, panel } as const;
    this.store.requests
      .ask("report", question, { label: "Writing the report" })
      .then(({ html }) => download("ipyhlo-report.html", "text/html", html), this.store.fail);
  }
}
