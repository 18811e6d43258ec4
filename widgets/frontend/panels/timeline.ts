/** A chart over the schedule. A click or Enter goes to a column's op and line, and the arrow keys choose a column. */

import { fill, h, shape } from "../dom";
import type { Chart } from "../protocol";
import type { Store } from "../state/store";

export function timeline(store: Store, { caption, columns, ceiling, top: most }: Chart): HTMLElement {
  const width = columns.length;
  const svg = shape("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img" });
  const heights = columns.map(({ height }) => height);
  const peak = heights.indexOf(Math.max(...heights));
  const top = (height: number) => 100 - 98 * height;
  const cursor = shape("rect", { class: "ih-at", x: peak, y: 0, width: 1, height: 100 });
  svg.setAttribute("aria-label", caption);
  svg.append(
    shape("path", { class: "ih-area", d: `M0 100${heights.map((height) => `V${top(height)}h1`).join("")}V100z` }),
    cursor,
  );
  if (ceiling) svg.append(shape("path", { class: "ih-ceiling", d: `M0 ${top(ceiling)}H${width}` }));
  const reading = h("div", { class: "ih-clip", "aria-live": "polite" }, `The peak: ${columns[peak].title}`);
  let current = peak;
  const point = (at: number) => {
    current = Math.max(0, Math.min(width - 1, at));
    cursor.setAttribute("x", String(current));
    fill(reading, (current === peak ? "The peak: " : "") + columns[current].title);
  };
  const go = async () => {
    const { place, line } = columns[current];
    await store.goTo(place);
    if (line) store.showLine(line);
  };
  const pointAt = (event: MouseEvent) => {
    const box = svg.getBoundingClientRect();
    point(Math.floor(((event.clientX - box.left) / box.width) * width));
  };
  svg.onmousemove = pointAt;
  svg.onclick = (event) => {
    pointAt(event);
    go();
  };
  // The explorer takes key presses before they get here, except those for a control.
  const keys = h("input", { type: "range", min: 0, max: width - 1, value: peak, "aria-label": caption });
  keys.oninput = () => point(keys.valueAsNumber);
  keys.onkeyup = (event) => event.key === "Enter" && go();
  const axis = h("div", "ih-axis ih-dim", h("span", {}, most), h("span", {}, "0"));
  return h("div", "ih-timeline", h("div", "ih-dim", caption), h("div", "ih-plot", axis, svg), keys, reading);
}
