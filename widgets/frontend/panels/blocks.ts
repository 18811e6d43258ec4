/** Draw the notes, cards, tables and charts that the kernel makes a panel of. */

import { button, type Child, download, h, prose } from "../dom";
import type { Block, Grid, Piece, SourceLine, Tile, Verbatim } from "../protocol";
import { note } from "../state/memo";
import type { Store } from "../state/store";
import { amount } from "../step/amount";
import { timeline } from "./timeline";

function tile({ text, title, hue }: Tile): HTMLElement {
  const element = h("span", { title }, text);
  element.style.setProperty("--hue", `${hue}turn`);
  return element;
}

function grid({ caption, axes, tiles }: Grid): HTMLElement {
  const cells = h("div", "ih-tiles", ...tiles.flat().map(tile));
  cells.style.gridTemplateColumns = `repeat(${tiles[0].length}, 1fr)`;
  return h("figure", "ih-grid", h("code", {}, caption), cells, h("div", "ih-dim", axes));
}

function verbatim({ title, text }: Verbatim): HTMLElement {
  const shown = h("pre", { tabindex: 0, "aria-label": title }, text);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      press.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(shown);
      press.textContent = "The browser refused the clipboard. Copy the selection";
    }
  };
  const press = button("Copy", copy);
  return h("div", "ih-verbatim", h("div", "ih-line-up", h("b", {}, title), press), shown);
}

function saveTrace(store: Store): void {
  store
    .ask("trace", { kind: "GetTrace", options: store.options }, "Writing the trace")
    .then(({ json }) => download("ipyhlo-trace.json", "application/json", json), store.fail);
}

function followLine(store: Store, at: SourceLine): void {
  store.follow({ label: at.text, line: { file: at.file, line: at.line } });
  store.showLine(at);
}

function piece(store: Store, part: Piece): Child {
  if (typeof part === "string") return part;
  const { live } = store.backend;
  switch (part.kind) {
    case "Code":
      return h("code", { class: "ih-dim", title: part.title }, part.text);
    case "Link":
      return button(part.label, () => store.goTo(part.place), { class: "ih-link", title: part.title });
    case "Remedy":
      return button(part.label, () => store.edit(...part.edits), { disabled: !live });
    case "SourceLine":
      return button(part.text, () => followLine(store, part), { class: "ih-link ih-python", title: part.text });
    case "Amount":
      return amount(part);
    case "Items": {
      const items = part.items.map(({ link, remark }) =>
        h("div", {}, piece(store, link), h("span", "ih-dim", ` ${remark}`)),
      );
      return h("div", "ih-items", ...items, part.rest && h("div", "ih-dim", part.rest));
    }
    case "Measure":
      return live && button(part.label, () => store.measure(part.panel));
    case "Export":
      return live && button(part.label, () => saveTrace(store));
    case "Grid":
      return grid(part);
  }
}

export function block(store: Store, shown: Block): HTMLElement {
  const pieces = (parts: Piece[]) => parts.map((part) => piece(store, part));
  const row = (tag: "th" | "td", cells: Child[]) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  switch (shown.kind) {
    case "Note":
      return note(shown.text);
    case "Card":
      return h(
        "div",
        "ih-finding",
        h("div", {}, ...prose(shown.text)),
        h("div", "ih-line-up", ...pieces(shown.pieces)),
      );
    case "Table": {
      const under = (text?: string) =>
        text && h("tr", "ih-under", h("td"), h("td", { class: "ih-dim", colspan: shown.headings.length - 1 }, text));
      const rows = shown.rows.flatMap((cells, at) => [row("td", pieces(cells)), under(shown.notes[at])]);
      return h("table", {}, row("th", shown.headings), ...rows);
    }
    case "Verbatim":
      return verbatim(shown);
    case "Chart":
      return timeline(store, shown);
  }
}
