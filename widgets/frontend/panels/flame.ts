/** A flame graph, which hangs from the top. A click zooms into a frame, and lists its lines and ops beneath. */

import { button, type Child, fill, h, refill } from "../dom";
import type { Flame, Frame, Piece, SourceLine } from "../protocol";

const DEEPEST = 4; // rows under the frame that is zoomed into
const NARROWEST = 0.002; // of the width

interface Drawing {
  piece(part: Piece): Child;
  showLine(line: SourceLine): void;
}

function percent(share: number): string {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

/** The frames from the root down to the one that holds most. */
function toHeaviest(frame: Frame): Frame[] {
  const inner = frame.children.map(toHeaviest).find((way) => way.length);
  return inner ? [frame, ...inner] : frame.isHeaviest ? [frame] : [];
}

/** Each phase gets a band as wide as its share. */
function bands({ phases }: Frame): string {
  let end = 0;
  const stops = phases.map((share, at) => {
    end += share;
    return `var(--phase-${at}) 0 ${100 * end}%`;
  });
  return `linear-gradient(to right, ${stops.join(", ")})`;
}

export function flame({ ways, opening, phases }: Flame, drawing: Drawing): HTMLElement {
  const tools = h("div", "ih-line-up");
  const frames = h("div", { class: "ih-frames", role: "group", "aria-label": "Flame graph" });
  const detail = h("div", "ih-leads");

  const describe = (way: Frame[]) => {
    const frame = way[way.length - 1];
    const path = way.slice(way.length > 1 ? 1 : 0).map(({ name }) => name);
    const rows = frame.rows.flatMap((cells, at) => [
      h("tr", {}, ...cells.map((cell) => h("td", {}, drawing.piece(cell)))),
      frame.notes[at] &&
        h("tr", "ih-under", h("td"), h("td", { class: "ih-dim", colspan: cells.length - 1 }, frame.notes[at])),
    ]);
    const figures = `${frame.amount.text}, ${percent(frame.amount.share)} of all`;
    fill(
      detail,
      h("div", "ih-clip", h("b", {}, path.join("/")), `: ${figures}`, phases.length > 0 && ` · ${frame.phasesInWords}`),
      h("table", {}, ...rows),
    );
  };

  const zoom = (way: Frame[], chosen = way) => {
    const whole = way[way.length - 1].amount.share || 1;
    const box = (at: Frame[], width: number) => {
      const frame = at[at.length - 1];
      const choose = () => {
        zoom(frame.children.length || at.length <= way.length ? at : way, at);
        const line = frame.rows.flat().find((part) => typeof part !== "string" && part.kind === "SourceLine");
        if (line) drawing.showLine(line);
      };
      const element = button(`${frame.name} ${percent(frame.amount.share)}`, choose, {
        class: frame.isRest ? "ih-frame ih-rest" : "ih-frame",
        title: `${frame.name}: ${frame.amount.text}${phases.length ? `, ${frame.phasesInWords}` : ""}`,
        "data-id": at.map(({ name }) => name).join("/"),
        "aria-pressed": `${frame === chosen[chosen.length - 1]}`,
      });
      if (phases.length) element.style.background = bands(frame);
      const inner = at.length < way.length ? [way[at.length]] : at.length < way.length + DEEPEST ? frame.children : [];
      const wide = inner.filter((child) => at.length < way.length || child.amount.share >= NARROWEST * whole);
      const share = (child: Frame) => (at.length < way.length ? 1 : child.amount.share / (frame.amount.share || 1));
      const below: HTMLElement[] = wide.map((child) => box([...at, child], share(child)));
      const column = h("div", "ih-stack", (at.length > 1 || way.length > 1) && element, h("div", {}, ...below));
      column.style.width = `${100 * width}%`;
      return column;
    };
    refill(frames, box(way.slice(0, 1), 1));
    describe(chosen);
  };

  const show = (name: string) => {
    const { root } = ways.find((way) => way.name === name) ?? ways[0];
    const tab = (way: string) => button(way, () => show(way), { role: "tab", "aria-selected": `${way === name}` });
    const key = (phase: string, at: number) => root.phases[at] > 0 && h("span", `ih-key ih-phase-${at}`, phase);
    refill(
      tools,
      h("span", "ih-dim", "By"),
      h("span", { class: "ih-tabs", role: "tablist", "aria-label": "Sum by" }, ...ways.map((way) => tab(way.name))),
      h("span", "ih-push"),
      ...phases.map(key),
    );
    const heaviest = toHeaviest(root);
    zoom([root], heaviest.length && name !== "line" ? heaviest : [root]);
  };
  show(opening);
  return h("div", "ih-flame", tools, frames, detail);
}
