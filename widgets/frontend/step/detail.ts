/** What the reader is told of the line that they pick: its value, its op, where it moved, and its Python. */

import { button, type Child, h, plural } from "../dom";
import type { Pair } from "../kernel/library";
import type { Source } from "../protocol";
import { sourcesOf, stackOf, type Trail } from "../state/seeking";
import type { Decorations, Spot } from "./code";

const MOST_USES = 40;
const MOST_CALLERS = 3;

export type Selection = NonNullable<Decorations["selection"]>;

/** The first of the `related` lines defines the value, and the others use it. */
export function selectionOf({ doc, line }: Spot, value?: string): Selection {
  const name = value?.replace(/[$.]/g, "\\$&");
  const defines = (at: number) => new RegExp(`(^|[\\s(])${name}(:\\S| = |: |, %\\S+ = | \\()`).test(doc.lines[at]);
  const mentions = (at: number) => new RegExp(`(^|\\W)${name}(?![\\w.$-])`).test(doc.lines[at]);
  const operandsOf = (at: number) => doc.operands[at].map((back) => at - back);
  const definition = operandsOf(line).find(defines) ?? line;
  const uses = value ? [...doc.lines.keys()].filter((at) => operandsOf(at).includes(definition) && mentions(at)) : [];
  return { doc, line, value, related: new Set([definition, ...uses]) };
}

export function trailOf(source: Source): Trail {
  const calls = source.callers.slice(0, MOST_CALLERS).map(({ place }) => place);
  return { label: source.text + (calls.length ? ` (called from ${calls.join(", from ")})` : ""), source };
}

interface Actions {
  goTo(spot: Spot, value?: string): void;
  follow(): void;
}

export function details(selection: Selection, shown: Pair | undefined, { goTo, follow }: Actions): Child[] {
  const { doc, line, value } = selection;
  const link = (spot: Spot) => button(`${spot.line + 1}`, () => goTo(spot, value), { class: "ih-link" });
  const [definition, ...uses] = [...selection.related].map((at) => ({ doc, line: at }));
  const op = doc.ops[doc.kinds[line]];
  const isOld = doc !== shown?.after;
  const move = shown?.diff?.moves.find((lines) => lines[isOld ? 0 : 1] === line);
  const [source, ...others] = sourcesOf(selection);
  return [
    value &&
      h(
        "div",
        {},
        h("b", {}, value),
        " is defined on line ",
        link(definition),
        ` and has ${plural(uses.length, "use")} `,
        ...uses.slice(0, MOST_USES).map(link),
      ),
    move &&
      shown &&
      h(
        "div",
        "ih-move",
        isOld ? "This op moved to line " : "This op moved here from line ",
        link(isOld ? { doc: shown.after, line: move[1] } : { doc: shown.before, line: move[0] }),
      ),
    op?.help && h("div", {}, h("b", {}, op.name), ` ${op.help}`),
    source &&
      h(
        "div",
        {},
        button("Follow", follow, { class: "ih-link", title: "Mark the passes that touched this expression (f)" }),
        h(
          "code",
          {
            title: stackOf(source)
              .map(({ text }) => text)
              .join("\n"),
          },
          trailOf(source).label,
        ),
        others.length && h("span", "ih-dim", ` and ${others.length} more`),
      ),
    h("code", {}, doc.lines[line].trim()),
  ];
}
