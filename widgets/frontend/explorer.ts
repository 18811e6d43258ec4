/** Assemble the explorer from its parts. */

import { h } from "./dom";
import { Panels } from "./panels";
import { PassList } from "./passes/passes";
import type { Store, Topic } from "./state/store";
import { StepView } from "./step/step";
import * as fullWindow from "./toolbar/full_window";
import { Toolbar } from "./toolbar/toolbar";

/** Returns what takes its listeners away. */
export function mount(parent: HTMLElement, store: Store): () => void {
  const panels = new Panels(store);
  const toolbar = new Toolbar(store, panels, () => fullWindow.flip(root));
  const passes = new PassList(store);
  const step = new StepView(store);
  const body = h("div", "ih-body", passes.element, step.element);
  const keys: Record<string, () => void> = {
    ArrowDown: () => passes.step(1),
    ArrowUp: () => passes.step(-1),
    ArrowRight: () => passes.step(1),
    ArrowLeft: () => passes.step(-1),
    "]": () => passes.step(1),
    "[": () => passes.step(-1),
    f: () => step.followSelection(),
    n: () => step.jumpToChange(1),
    p: () => step.jumpToChange(-1),
    "/": () => step.focusSearch(),
    Escape: () => {
      if (step.hasSelection) step.pick();
      else if (fullWindow.isFilledBy(root)) fullWindow.flip(root);
      else (root.parentElement?.closest<HTMLElement>("[tabindex]") ?? document.body).focus();
    },
  };
  // In the text, the left and right arrows are left to scroll it.
  const inText = {
    ArrowDown: () => step.moveLine(1),
    ArrowUp: () => step.moveLine(-1),
    ArrowLeft: null,
    ArrowRight: null,
  };
  const keysAt = (target: Element): Record<string, (() => void) | null> => {
    if (panels.open) return { Escape: keys.Escape };
    if (target.matches(".ih-pane")) return { ...keys, ...inText };
    return target.matches(".ipyhlo, .ih-passes") ? { ...keys, Enter: () => step.focusText() } : keys;
  };
  const onkeydown = (event: KeyboardEvent) => {
    const target = event.composedPath()[0];
    if (!(target instanceof Element) || !root.contains(target)) return;
    const isTyping = target.matches("select, input:not([type=checkbox])");
    const runsTheCell = event.shiftKey && event.key === "Enter" && !isTyping;
    if (event.ctrlKey || event.metaKey || event.altKey || runsTheCell) return;
    event.stopPropagation();
    const action = keysAt(target)[event.key];
    if (event.key === "Escape" && target.matches("[type=search]:placeholder-shown")) root.focus();
    if (isTyping || !action) return;
    event.preventDefault();
    action();
  };
  const root = h(
    "div",
    { class: "ipyhlo", tabindex: 0, "aria-label": "ipyhlo explorer" },
    toolbar.element,
    h("div", "ih-work", body, panels.element, step.source.element),
  );
  parent.append(root);
  // The notebook's single-key shortcuts, such as d d, match any focused element inside a cell. Notebook 7 catches them
  // on the document, before they reach us, so only a listener on the window can keep them out.
  window.addEventListener("keydown", onkeydown, true);

  const draw: Record<Topic, () => void> = {
    view: () => {
      toolbar.draw();
      root.dataset.cell = store.view.cell;
      passes.draw();
    },
    step: () => step.draw(),
    status: () => toolbar.drawNotices(),
    figures: () => toolbar.strip.draw(),
    panel: () => {
      body.inert = Boolean(panels.open); // it keeps its size and its scroll, unseen
      panels.draw();
      toolbar.draw();
      toolbar.strip.draw();
    },
    counts: () => passes.drawCounts(),
    gutter: () => step.drawGutter(),
    line: () => step.showLine(),
  };
  for (const part of Object.values(draw)) part();
  // JupyterLab does not dispose of the view of an output that it has replaced, and may bring back one that it took out.
  const missed = new Set<Topic>();
  const catchUp = () => {
    for (const topic of missed) if (root.isConnected && missed.delete(topic)) draw[topic]();
  };
  new ResizeObserver(() => {
    catchUp();
    passes.reveal();
  }).observe(passes.element);
  const stopListening = store.listen((topic) => {
    missed.add(topic);
    catchUp();
  });
  return () => {
    stopListening();
    window.removeEventListener("keydown", onkeydown, true);
  };
}
