/** The entry point: an explorer, a capture's list or a sweep as an anywidget, or an explorer in a saved report. */

import { mount } from "./explorer";
import { ReportBackend } from "./kernel/archive";
import { KernelBackend, type Model } from "./kernel/backend";
import { Capture, mountList } from "./lists/capture";
import { mountSweep, Sweeping } from "./lists/sweep";
import { liftCutOff } from "./marimo";
import type { About, Pinned, Remember, Report, View } from "./protocol";
import { Store } from "./state/store";

/** One store serves all of a widget's views, so the reader's place outlasts a redraw of the output. */
function widget() {
  let store: Store;
  let draw = (el: HTMLElement) => mount(el, store);
  return {
    initialize({ model }: { model: Model }) {
      if (model.get("listing")) {
        const capture = new Capture(model);
        draw = (el) => mountList(el, capture);
        return;
      }
      if (model.get("sweep")) {
        const sweeping = new Sweeping(model);
        draw = (el) => mountSweep(el, sweeping);
        return;
      }
      store = new Store(model.get("about") as About, new KernelBackend(model), model.get("start") as View);
      const showProgress = () => {
        store.cellProgress = model.get("busy") as string;
        store.tell("status");
      };
      const showPin = () => {
        const pinned = model.get("pinned") as Pinned;
        if (pinned.token) store.setPinned(pinned);
      };
      const remembered = model.get("remembered") as Remember;
      showProgress();
      showPin();
      if (remembered.place) store.restore(remembered);
      model.on("change:pinned", showPin);
      model.on("change:busy", showProgress);
      model.on("change:start", () => {
        const start = model.get("start") as View;
        if (store.cursor.isTouched) store.complete(start);
        else store.accept(start);
      });
    },
    render({ el }: { el: HTMLElement }) {
      liftCutOff(el);
      return draw(el);
    },
  };
}

/** A page that frames `report.html#framed` is told the report's height. From file://, it could not measure that. */
function fitFrame(): void {
  document.body.classList.add("ipyhlo-framed");
  const tell = () => parent.postMessage({ ipyhloHeight: Math.ceil(document.body.getBoundingClientRect().height) }, "*");
  new ResizeObserver(tell).observe(document.body);
}

async function openReport(data: Report): Promise<void> {
  const backend = new ReportBackend(data);
  const store = new Store(data.about, backend, await backend.ask(data.opening).answer);
  store.panel = data.panel;
  mount(document.body, store);
  if (location.hash === "#framed") fitFrame();
}

const report = document.querySelector("body.ipyhlo-report > #ipyhlo-report");
if (report?.textContent) openReport(JSON.parse(report.textContent));

export default widget;
