/** A figure on a bar that shows its share of the whole, for the tables and the gutters. */

import { h } from "../dom";
import type { Amount } from "../protocol";

/** With no figure, it only keeps the place. */
export function amount(figure?: Amount): HTMLElement {
  const element = h("span", { class: "ih-amount", title: figure?.title }, figure?.text);
  element.style.setProperty("--share", `${100 * (figure?.share ?? 0)}%`);
  return element;
}
