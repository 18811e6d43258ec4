/** The dataflow graph, with pan and zoom. */

import { button, fill, h } from "../dom";
import type { Pair } from "../kernel/library";
import { newAsker } from "../kernel/requests";
import type { GetGraph } from "../protocol";
import type { Store } from "../state/store";
import type { Spot } from "./code";

const READABLE = 0.75; // the least scale at which a graph opens
const SMALLEST = 0.45; // the least to which unfolding, or showing a whole model, shrinks it
const MARGIN = 12;

/** A part of the drawing, and the point of the canvas at which the middle of its top edge is to stay. */
interface Anchor {
  name: string;
  x: number;
  y: number;
}

/** An op that is still there after the step is drawn once, under its new line. */
function nodeOf({ doc, line }: Spot, { after, diff }: Pair): string {
  if (doc === after || !diff) return `a${line}`;
  const now = diff.moves.find(([from]) => from === line)?.[1] ?? diff.right[diff.left.indexOf(line)];
  return now >= 0 ? `a${now}` : `b${line}`;
}

export class GraphView {
  private readonly note = h("span", "ih-dim ih-push");
  private readonly canvas = h("div", "ih-canvas");
  private readonly folders: HTMLElement[];
  private readonly modules: HTMLElement;
  readonly element: HTMLElement;
  private request: GetGraph = { kind: "GetGraph", before: "", after: "", focus: "", opened: "auto", flipped: [] };
  private at = { x: 0, y: 0, scale: 1 };
  private interest = "";
  private chosen = "";
  private readonly asker = newAsker();

  constructor(
    private readonly store: Store,
    jump: (side: "before" | "after", line: number) => void,
  ) {
    const open = (opened: GetGraph["opened"]) => () => this.load({ opened, flipped: [] }, this.nearestTheMiddle());
    this.folders = [button("Expand all", open("all")), button("Collapse all", open("none"))];
    const byModule = () => this.load({ opened: this.request.opened === "modules" ? "auto" : "modules", flipped: [] });
    this.modules = button("By module", byModule, { title: "Fold the ops of each module into one node" });
    const tools = h(
      "div",
      "ih-graph-tools",
      button("+", () => this.zoom(1.25), { "aria-label": "Zoom in" }),
      button("−", () => this.zoom(0.8), { "aria-label": "Zoom out" }),
      button("Fit", () => this.fit()),
      button("To the change", () => this.open(this.interest)),
      ...this.folders,
      this.modules,
      this.note,
    );
    this.element = h("div", "ih-graph", tools, this.canvas);

    let dragged = 0;
    this.canvas.onpointerdown = () => {
      dragged = 0;
    };
    this.canvas.onpointermove = ({ buttons, movementX, movementY }) => {
      if (buttons !== 1) return;
      dragged += Math.abs(movementX) + Math.abs(movementY);
      this.move(this.at.x + movementX, this.at.y + movementY, this.at.scale);
    };
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      const box = this.canvas.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 500), event.clientX - box.left, event.clientY - box.top);
    };
    this.canvas.onclick = (event) => {
      const target = (event.target as Element).closest<SVGElement>(".node, .cluster");
      const name = target?.dataset.name ?? "";
      if (!target || dragged > 4) return;
      const isFixed = !this.store.backend.live && this.request.opened === "modules"; // a report holds one such layout
      if (target.matches(".cluster, .closed")) isFixed || this.flip(target, event.clientY);
      else jump(name[0] === "b" ? "before" : "after", Number.parseInt(name.slice(1), 10));
    };
  }

  /** If the spot is drawn already, the graph only pans. */
  show(pair: Pair, spot?: Spot): void {
    const [before, after] = pair.names;
    const chosen = spot ? nodeOf(spot, pair) : "";
    const isSame = before === this.request.before && after === this.request.after;
    if (isSame && (chosen === this.chosen || !chosen)) return;
    this.chosen = chosen;
    const { live } = this.store.backend;
    if (isSame && this.part(chosen)) this.open(chosen, this.at.scale);
    else if (this.request.opened === "modules" && !isSame && live) this.load({ before, after });
    else this.load({ before, after, focus: live ? chosen : "", opened: isSame && !live ? "all" : "auto", flipped: [] });
  }

  private part(name: string): SVGElement | null {
    return this.canvas.querySelector(`[data-name="${name}"]`);
  }

  private anchorAt(part: Element, name: string): Anchor {
    const [box, frame] = [part.getBoundingClientRect(), this.canvas.getBoundingClientRect()];
    return { name, x: box.left + box.width / 2 - frame.left, y: box.top - frame.top };
  }

  private nearestTheMiddle(): Anchor[] {
    const away = ({ x, y }: Anchor) => Math.hypot(x - this.canvas.clientWidth / 2, y - this.canvas.clientHeight / 2);
    const nodes = [...this.canvas.querySelectorAll<SVGElement>(".node")];
    return nodes.map((node) => this.anchorAt(node, node.dataset.name ?? "")).sort((a, b) => away(a) - away(b));
  }

  /** A cluster opens where its node was, and closes where it was clicked. */
  private flip(part: SVGElement, clientY: number): void {
    const [name, isClosed] = [part.dataset.name?.replace(/^c/, "") ?? "", part.matches(".closed")];
    const anchor = this.anchorAt(part, isClosed ? `c${name}` : name);
    if (!isClosed) anchor.y = clientY - this.canvas.getBoundingClientRect().top - MARGIN;
    const flipped = new Set(this.request.flipped);
    if (!flipped.delete(name)) flipped.add(name);
    // A report holds only the layouts with all clusters open or all closed.
    this.load(this.store.backend.live ? { flipped: [...flipped] } : { opened: isClosed ? "all" : "none" }, [anchor]);
  }

  /** The first of the `anchors` that is drawn keeps its place, and the scale stays. */
  private async load(changes: Partial<GetGraph>, anchors: Anchor[] = []): Promise<void> {
    if (changes.after && changes.after !== this.request.after) fill(this.canvas);
    this.request = { ...this.request, ...changes };
    const canFold = this.store.backend.canAnswer({ ...this.request, opened: "all" });
    const byModule = { ...this.request, before: this.request.after, focus: "", opened: "modules" as const };
    const isByModule = this.request.opened === "modules";
    for (const each of this.folders) each.toggleAttribute("disabled", !canFold);
    this.modules.toggleAttribute("disabled", !this.store.backend.canAnswer({ ...byModule, flipped: [] }));
    this.modules.ariaPressed = `${isByModule}`;
    fill(this.note, h("span", "ih-loading", h("span", "ih-spinner"), "Laying out the graph…"));
    try {
      const { svg, note, interest } = await this.store.requests.ask(this.asker, isByModule ? byModule : this.request, {
        label: "Laying out the graph",
      });
      const drawing = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
      for (const title of drawing.querySelectorAll("title")) title.remove();
      for (const part of drawing.querySelectorAll<SVGElement>("[id]")) {
        part.dataset.name = part.id; // several explorers share the page, so ids would clash
        part.removeAttribute("id");
      }
      fill(this.canvas, drawing);
      fill(this.note, note);
      this.note.title = note;
      if (!this.request.focus || !this.interest || changes.after) this.interest = interest;
      const anchor = anchors.find(({ name }) => this.part(name));
      if (anchor) this.placeInSight(anchor);
      else if (!isByModule || this.fit() < SMALLEST) this.open(this.part(this.chosen) ? this.chosen : interest);
    } catch (error) {
      fill(this.note, (error as Error).message);
    }
  }

  private place({ name, x, y }: Anchor, scale: number): void {
    const part = this.part(name);
    if (!part) return;
    this.move(0, 0, scale);
    const now = this.anchorAt(part, name);
    this.move(x - now.x, y - now.y, scale);
  }

  /** What has unfolded stays in the pane: the drawing moves, and shrinks as far as it can still be read. */
  private placeInSight(anchor: Anchor): void {
    this.place(anchor, this.at.scale);
    const part = this.part(anchor.name);
    if (!part) return;
    const frame = this.canvas.getBoundingClientRect();
    const size = part.getBoundingClientRect();
    const fit = Math.min((frame.width - 2 * MARGIN) / size.width, (frame.height - 2 * MARGIN) / size.height);
    if (fit < 1) this.place(anchor, Math.max(fit * this.at.scale, Math.min(SMALLEST, this.at.scale)));
    const box = part.getBoundingClientRect();
    const shift = (before: number, beyond: number) => Math.max(MARGIN - before, Math.min(0, -beyond - MARGIN));
    const [x, y] = [
      shift(box.left - frame.left, box.right - frame.right),
      shift(box.top - frame.top, box.bottom - frame.bottom),
    ];
    this.move(this.at.x + x, this.at.y + y, this.at.scale);
  }

  /** Returns the scale. */
  private fit(): number {
    const drawing = this.canvas.firstElementChild;
    if (!drawing) return 1;
    this.move(0, 0, 1);
    const [whole, frame] = [drawing.getBoundingClientRect(), this.canvas.getBoundingClientRect()];
    const scale = Math.min(1, frame.width / whole.width, frame.height / whole.height);
    this.move((frame.width - whole.width * scale) / 2, (frame.height - whole.height * scale) / 2, scale);
    return scale;
  }

  /** Show the whole graph if that can be read, and otherwise this node, with its cluster. */
  private open(name: string, scale = READABLE): void {
    for (const node of this.canvas.querySelectorAll<SVGElement>(".node")) {
      node.classList.toggle("chosen", node.dataset.name === this.chosen);
    }
    const wanted = Math.max(scale, READABLE);
    const target = name !== this.chosen && this.part(`c${name}`) ? `c${name}` : name;
    if (this.fit() >= wanted || !this.part(target)) return;
    this.move(0, 0, wanted);
    const height = this.part(target)?.getBoundingClientRect().height ?? 0;
    const y = Math.max(MARGIN, (this.canvas.clientHeight - height) / 2);
    this.place({ name: target, x: this.canvas.clientWidth / 2, y }, wanted);
  }

  private zoom(factor: number, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2): void {
    this.move(x + (this.at.x - x) * factor, y + (this.at.y - y) * factor, this.at.scale * factor);
  }

  private move(x: number, y: number, scale: number): void {
    this.at = { x, y, scale };
    const drawing = this.canvas.firstElementChild as SVGElement | null;
    if (drawing) drawing.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }
}
