/** Op count (a line) and time (bars) along the pipeline. */

import { duration, grouped, h, plural, shape } from "../dom";
import type { Row } from "../protocol";

const MOST_BARS = 50;

export function chart(all: Row[], selected: string, select: (row: Row) => void): HTMLElement | undefined {
  const total = all.reduce((sum, row) => sum + row.seconds, 0);
  // Most of XLA's hundreds of passes do nothing, quickly, and would leave the others less than a pixel each.
  const matters = (row: Row) => all.length <= MOST_BARS || row.changed || row.seconds > total / MOST_BARS;
  const rows = all.filter((row) => row.kind === "input" || (["pass", "between"].includes(row.kind) && matters(row)));
  if (rows.length < 2 || rows[0].kind !== "input") return undefined;
  const totals = rows.map((row) => row.total);
  const times = rows.map((row) => row.seconds);
  const [most, slowest] = [Math.max(1, ...totals), Math.max(1e-9, ...times)];
  const svg = shape("svg", { viewBox: `0 0 ${rows.length} 100`, preserveAspectRatio: "none", role: "img" });
  svg.setAttribute("aria-label", "Op count and time along the pipeline");
  const current = rows.findIndex((row) => row.key === selected);
  svg.append(
    shape("rect", { class: "ih-cursor", x: current, y: 0, width: current < 0 ? 0 : 1, height: 100 }),
    shape("path", {
      class: "ih-bars",
      d: times.map((t, x) => `M${x + 0.1} 100v${(-95 * t) / slowest}h.8V100z`).join(""),
    }),
    shape("path", {
      class: "ih-line",
      d: totals.map((n, x) => `${x ? "L" : "M"}${x} ${98 - (92 * n) / most}h1`).join(""),
    }),
  );
  const under = (event: MouseEvent) => {
    const box = svg.getBoundingClientRect();
    return rows[Math.floor(((event.clientX - box.left) / box.width) * rows.length)] ?? rows[0];
  };
  const axis = (end: string, top: string) => h("div", `ih-axis ih-${end}`, h("span", {}, top), h("span", {}, "0"));
  const element = h(
    "div",
    "ih-chart",
    h("div", "ih-plot", axis("key-line", grouped(most)), svg, total && axis("dim", duration(slowest))),
    h(
      "div",
      "ih-axis-x",
      h("span", "ih-key-line", "━ ops"),
      h("span", {}, "passes in order →"),
      total && h("span", { class: "ih-key-bars", title: `${duration(total)} in all` }, "▮ time"),
    ),
  );
  svg.onclick = (event) => select(under(event));
  svg.onmousemove = (event) => {
    const row = under(event);
    element.title = `${row.name}: ${plural(row.total, "op")}${total ? `, ${duration(row.seconds)}` : ""}`;
  };
  return element;
}
