import assert from "node:assert/strict";
import { test } from "node:test";
import { h } from "../dom";
import { block } from "../panels/blocks";
import { PassList } from "../passes/passes";
import type { Diff, Frame, GetView, OpHistory, Piece, Row, Span } from "../protocol";
import { opsMatching } from "../state/seeking";
import { highlight } from "../step/highlight";
import { Layout } from "../step/layout";
import { dice, doc, EARLY, opened, row, view } from "./kernel";

const MARKUP = '<img src="x"><b>&amp;</b>';

function listed(rows: Row[], ops: OpHistory[] = []) {
  const { kernel, store } = opened(view({ rows, ops }));
  const list = new PassList(store);
  list.draw();
  store.listen((topic) => topic === "view" && list.draw());
  const all = <E extends HTMLElement>(selector: string) => [...list.element.querySelectorAll<E>(selector)];
  return { kernel, store, list, all, texts: (selector: string) => all(selector).map((each) => each.textContent) };
}

test("each run has its own checkbox, and Shift switches them all", () => {
  const run = (occurrence: number, kind: Row["kind"]) =>
    row("twice", occurrence, { kind, switch: { occurrence, runs: 2, runsOff: 1 } });
  const { kernel, all, texts } = listed([run(0, "pass"), run(1, "off")]);
  const boxes = all<HTMLInputElement>("[type=checkbox]");
  assert.deepEqual(
    [boxes.map((box) => box.checked), texts(".ih-run")],
    [
      [true, false],
      [":0", ":1"],
    ],
  );
  boxes[1].click();
  boxes[0].dispatchEvent(new MouseEvent("click", { shiftKey: true }));
  const edit = { kind: "SwitchPass", stage: EARLY.name, name: "twice" };
  assert.deepEqual((kernel.asked[1].question as GetView).edits, [
    { ...edit, occurrence: 1, on: true },
    { ...edit, occurrence: null, on: false },
  ]);
});

test("passes that changed nothing are folded and stepped over, but one that is off is listed", () => {
  const idle = { changed: false };
  const { store, list, all, texts } = listed([row("a"), row("idle", 0, idle), row("off", 0, { ...idle, kind: "off" })]);
  assert.deepEqual([texts(".ih-name"), texts(".ih-fold")], [["a", "off"], ["▸ 1 pass changed nothing"]]);
  list.step(1);
  assert.equal(store.cursor.row?.name, "off");
  all(".ih-fold")[0].click();
  assert.deepEqual(texts(".ih-name"), ["a", "idle", "off"]);
});

test("a search lists the passes that move an op, then those with it in their name", () => {
  const ops = [{ name: "x.dot_general", spellings: ["dot-general"], atStart: 2, changes: { "b/0": -2 } }];
  const { store, list, texts } = listed([row("dot_merger"), row("b"), row("c")], ops);
  store.query = "dot";
  list.draw();
  assert.deepEqual([texts(".ih-name"), texts(".ih-passes .ih-count-removed")], [["b", "dot_merger"], ["−2"]]);
  store.query = "constructor";
  list.draw();
  assert.equal(texts(".ih-note")[0], "The input has none. No pass here adds or removes constructor.");
});

function frame(name: string, share: number, ...children: Frame[]): Frame {
  const amount = { kind: "Amount" as const, text: name, share, title: name };
  return {
    name,
    amount,
    phases: [1],
    phasesInWords: "",
    rows: [],
    notes: [],
    children,
    isRest: false,
    isHeaviest: false,
  };
}

test("a click zooms a flame graph into a frame, and one on a frame above it zooms out", () => {
  const root = frame("all", 1, frame("big", 0.6, frame("half", 0.3)), frame("small", 0.4));
  const drawn = block(opened().store, {
    kind: "Flame",
    ways: [{ name: "module", root }],
    opening: "module",
    phases: [],
  });
  const frames = () => [...drawn.querySelectorAll<HTMLElement>(".ih-frame")];
  const widths = () => frames().map((each) => `${each.textContent}: ${each.parentElement?.style.width}`);
  assert.deepEqual(widths(), ["big 60%: 60%", "half 30%: 50%", "small 40%: 40%"]);
  frames()[0].click();
  assert.deepEqual(widths(), ["all 100%: 100%", "big 60%: 100%", "half 30%: 50%"]);
  frames()[0].click();
  assert.equal(frames()[2].textContent, "small 40%");
});

test("users' text stays text", () => {
  const { store, list } = listed([row(MARKUP, 0, { summary: MARKUP, help: MARKUP })]);
  const pieces: Piece[] = [
    MARKUP,
    { kind: "Code", text: MARKUP, title: MARKUP },
    { kind: "Remedy", label: MARKUP, edits: [] },
    { kind: "SourceLine", text: MARKUP, file: MARKUP, line: 1, side: "", label: "" },
    { kind: "Amount", text: MARKUP, share: 0.5, title: MARKUP },
    { kind: "Grid", caption: MARKUP, axes: MARKUP, tiles: [[{ text: MARKUP, title: MARKUP, hue: 0 }]] },
  ];
  for (const element of [
    list.element,
    block(store, { kind: "Note", text: MARKUP }),
    block(store, { kind: "Advice", text: `\`${MARKUP}\``, pieces: [] }),
    block(store, { kind: "Headline", text: MARKUP, pieces }),
    block(store, {
      kind: "Flame",
      ways: [{ name: MARKUP, root: frame(MARKUP, 1, frame(MARKUP, 1)) }],
      opening: "",
      phases: [MARKUP],
    }),
    block(store, { kind: "Table", headings: [MARKUP], notes: [MARKUP], rows: [pieces] }),
    h("div", {}, ...highlight(MARKUP, "mlir", { hits: [[1, 4]] })),
  ]) {
    assert.ok(element.textContent.includes(MARKUP));
    assert.equal(element.querySelector("img"), null);
  }
});

test("colouring keeps every character of a line, and marks just the columns given", () => {
  const words = ["%a.1", " = ", "f32[2,3]{1,0}", "add(", ")", '"q\\"', "tensor<", ">", "@f", "; ", "-1e3", " ", "é"];
  for (let seed = 0; seed < 200; seed++) {
    const roll = dice(seed);
    const line = Array.from({ length: 1 + roll(12) }, () => words[roll(words.length)]).join("");
    const [from, to] = [roll(line.length), roll(line.length)].sort((a, b) => a - b);
    for (const language of ["mlir", "hlo", "jaxpr", "llvm", "asm", "another"]) {
      const drawn = h("div", {}, ...highlight(line, language, { marks: [[from, to]] }));
      const marked = [...drawn.querySelectorAll(".ih-mark")].map((span) => span.textContent).join("");
      assert.deepEqual([drawn.textContent, marked], [line, line.slice(from, to)]);
    }
  }
});

test("a layout holds each row of a diff once, in order, and folds no change", () => {
  let folds = 0;
  for (let seed = 0; seed < 200; seed++) {
    const roll = dice(seed);
    const kinds = Array.from({ length: 1 + roll(12) }, () => "  +-~"[roll(5)].repeat(1 + roll(15))).join("");
    const rows = [...kinds].map((_, at) => at);
    const layout = new Layout(doc("text"), { kinds, right: rows } as Diff, seed % 2 === 0, new Set());
    assert.deepEqual(
      layout.runs.flatMap(({ start, end }) => rows.slice(start, end)),
      rows,
    );
    for (const at of rows) {
      const { run, row } = layout.at(layout.positionOf(at));
      assert.equal(run.fold ? kinds[at] : row, run.fold ? " " : at);
    }
    folds += layout.runs.filter((run) => run.fold).length;
  }
  assert.ok(folds > 100);
});

test("folding brings every change of a long line within the pane, and hides none", () => {
  let folded = 0;
  for (let seed = 0; seed < 200; seed++) {
    const roll = dice(seed);
    const line = `  %a = f32[${"12,".repeat(roll(40))}2] fusion(${"%operand, ".repeat(3 + roll(30))}%z), kind=kLoop`;
    const marks = [roll(line.length - 5), roll(line.length - 5)].sort((a, b) => a - b).map((at): Span => [at, at + 5]);
    const drawn = h("div", {}, ...highlight(line, "hlo", { marks, columns: 90 }));
    const whole = [...drawn.childNodes].map((node) => (node as HTMLElement).title || node.textContent);
    const last = [...drawn.childNodes].findLastIndex((node) => (node as HTMLElement).classList?.contains("ih-mark"));
    const marked = (element: HTMLElement) =>
      [...element.querySelectorAll(".ih-mark")].map((m) => m.textContent).join("");
    assert.equal(whole.join(""), line);
    assert.equal(marked(drawn), marked(h("div", {}, ...highlight(line, "hlo", { marks }))));
    assert.ok(
      [...drawn.childNodes]
        .slice(0, last + 1)
        .map((node) => node.textContent)
        .join("").length <= 90,
    );
    assert.ok(drawn.textContent.includes("fusion("));
    assert.doesNotMatch(drawn.textContent, /…2,|,1…/);
    folded += drawn.querySelectorAll(".ih-gap-mark").length;
  }
  assert.ok(folded > 100);
});

test("a pass that was unticked stays so while the compile runs, and not once that is refused", async () => {
  const { kernel, store, list, all } = listed([
    row("a", 0, { switch: { occurrence: 0, runs: 1, runsOff: 0 } }),
    row("b"),
  ]);
  const isTicked = () => {
    list.draw();
    return all<HTMLInputElement>("[type=checkbox]")[0].checked;
  };
  all("[type=checkbox]")[0].click();
  store.cursor.select("b/0");
  assert.equal(isTicked(), false);
  await kernel.refuse(0, "No.");
  assert.equal(isTicked(), true);
});

test("a search says how many rows it hides, and one click shows them", () => {
  const { store, list, all, texts } = listed([row("a"), row("b"), row("c")]);
  store.query = "b";
  list.draw();
  assert.deepEqual(texts(".ih-clear"), ["2 rows hidden by this search. Show all"]);
  all(".ih-clear")[0].click();
  assert.deepEqual(texts(".ih-name"), ["a", "b", "c"]);
});

test("an op is found by the start of any word in its names, or failing that by any part", () => {
  const op = (name: string, ...others: string[]) => ({ name, spellings: [name, ...others], atStart: 1, changes: {} });
  const ops = [op("sine"), op("cosine"), op("dynamic-slice", "hlo.dynamic-slice"), op("slice", "hlo.slice")];
  const found = (query: string) => opsMatching(ops, query).map(({ name }) => name);
  assert.deepEqual(["sin", "slice", "dynamic_s", "ine", "hlo", "hlo.sl"].map(found), [
    ["sine"],
    ["dynamic-slice", "slice"],
    ["dynamic-slice"],
    ["sine", "cosine"],
    [],
    ["slice"],
  ]);
});
