/** Open one of a list's runs in an explorer below it. What has been opened outlasts a redraw of the output. */

import { button, fill, h } from "../dom";
import { mount } from "../explorer";
import { KernelBackend, type Model, type Pending, Stopped } from "../kernel/backend";
import type { Opening, Pinned } from "../protocol";
import { Store } from "../state/store";

export class Opener {
  /** The key by which the kernel knows the run. */
  chosen?: string;
  private status = "";
  private readonly stores = new Map<string, Store>();
  private readonly listeners = new Set<() => void>();
  private opening?: Pending<Opening>;

  constructor(protected readonly model: Model) {
    model.on("change:pinned", () => this.showPins());
  }

  /** A second click closes it. */
  choose(key: string, name: string): void {
    this.opening?.stop();
    this.opening = undefined;
    this.chosen = this.chosen === key ? undefined : key;
    this.status = "";
    if (this.chosen && !this.stores.has(key)) this.open(key, name);
    this.tell();
  }

  /** Put `list` in `parent`, with the explorer below it, and call `draw` whenever either changes. */
  mount(parent: HTMLElement, list: HTMLElement, draw: () => void): () => void {
    const [status, below] = [h("div", { role: "status" }), h("div", "ih-opened")];
    list.append(status);
    parent.append(list, below);
    let shown: Store | undefined;
    let unmount = () => {};
    const redraw = () => {
      const { chosen } = this;
      draw();
      const stop = chosen && this.opening && button("Stop", () => this.choose(chosen, ""));
      fill(status, this.status && h("div", "ih-total", h("span", "", this.status), stop));
      const store = chosen ? this.stores.get(chosen) : undefined;
      if (store === shown) return;
      unmount();
      fill(below);
      shown = store;
      unmount = store ? mount(below, store) : () => {};
    };
    this.listeners.add(redraw);
    redraw();
    return () => {
      this.listeners.delete(redraw);
      unmount();
    };
  }

  protected tell(): void {
    for (const listener of this.listeners) listener();
  }

  private async open(key: string, name: string): Promise<void> {
    const { model } = this;
    const backend = new KernelBackend({
      get: (trait) => model.get(trait),
      on: (event, callback) => model.on(event, callback),
      send: (request) => model.send({ ...request, compile: key }),
    });
    const say = (status: string) => {
      if (this.opening !== opening) return;
      this.status = status;
      this.tell();
    };
    const opening = backend.ask({ kind: "GetOpening" }, { onProgress: say });
    backend.onWaiting = () => say(backend.isKeptWaiting ? "The kernel is busy with a cell." : `Opening ${name}`);
    this.opening = opening;
    this.status = `Opening ${name}`;
    let outcome = "";
    try {
      const { about, view, pinned } = await opening.answer;
      const store = new Store(about, backend, view);
      if (pinned) store.setPinned(pinned);
      this.stores.set(key, store);
    } catch (error) {
      outcome = error instanceof Stopped ? "Stopped." : (error as Error).message;
    }
    if (this.opening !== opening) return;
    this.opening = undefined;
    this.status = outcome;
    this.tell();
  }

  private showPins(): void {
    const pins = this.model.get("pinned") as Record<string, Pinned>;
    for (const [key, store] of this.stores) {
      if (pins[key] && pins[key].token !== store.pinned?.token) store.setPinned(pins[key]);
    }
  }
}
