/** marimo's editor cuts an output off at 610 pixels. It exempts its own tables, and this does so for our widgets. */

import { h } from "./dom";

const STYLE = "ipyhlo-marimo";
const RULE = ".marimo-cell.interactive .output-area:has([data-ipyhlo]) { max-height: none }";

/** Our own style sheet lies in the widget's shadow root, and cannot reach the output around it. */
export function liftCutOff(el: HTMLElement): void {
  const { host } = el.getRootNode() as Partial<ShadowRoot>;
  if (!host) return;
  host.setAttribute("data-ipyhlo", "");
  if (!document.getElementById(STYLE)) document.head.append(h("style", { id: STYLE }, RULE));
}
