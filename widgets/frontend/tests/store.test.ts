import assert from "node:assert/strict";
import { test } from "node:test";
import { PATIENCE_MS } from "../kernel/backend";
import type { GetView } from "../protocol";
import { Memo, PAUSE_MS } from "../state/memo";
import { LATE, opened, row, settled, view } from "./kernel";

const CATALOG = { kind: "GetCatalog" } as const;
const FAILURE = { name: "a pass", message: "It broke.", reproducer: "", panel: "Reduce" };

test("quick toggles add up, and a late reply does not replace a newer one", async () => {
  const { kernel, store } = opened();
  store.setOption("a", "1");
  store.setOption("b", "2");
  assert.deepEqual([store.value("a"), (kernel.asked[1].question as GetView).edits.length], ["1", 2]);
  assert.deepEqual(kernel.told("Stop"), [kernel.asked[0].id]);
  await kernel.answer(1, view({ identity: "both" }));
  await kernel.answer(0, view({ identity: "one" }));
  assert.deepEqual([store.view.identity, store.previous?.identity, store.edits], ["both", "plain", []]);
});

test("a refused toggle is undone, and says why", async () => {
  const { kernel, store } = opened(view({ values: { a: "0" } }));
  store.setOption("a", "1");
  await kernel.refuse(0, "No such value.");
  assert.deepEqual([store.value("a"), store.error, store.toggles], ["0", "No such value.", 0]);
});

test("a toggle stops the questions about the run before it, and a change of stage does not", async () => {
  const { kernel, store } = opened();
  store.ask("check", { kind: "GetCheck", options: {}, atAnyCost: false }, "");
  store.load(LATE.name);
  await kernel.answer(1, view({ stage: LATE }));
  assert.deepEqual([kernel.told("Stop"), store.isCompiled], [[], true]);
  store.setOption("a", "1");
  await kernel.answer(2, view({ identity: "other" }));
  assert.deepEqual([kernel.told("Stop")[0], store.isCompiled], [kernel.asked[0].id, false]);
});

test("the reader's row outlasts a toggle, or another run of its pass stands in", () => {
  const { store } = opened(view({ rows: [row("first"), row("twice", 0), row("twice", 1), row("last")] }));
  store.cursor.select("twice/1");
  const after = (...rows: ReturnType<typeof row>[]) => {
    store.accept(view({ rows }));
    return store.cursor.selected;
  };
  assert.equal(after(row("first"), row("twice", 1), row("twice", 2)), "twice/1");
  assert.equal(after(row("first"), row("twice", 0)), "twice/0");
  assert.equal(after(row("first"), row("last")), "first/0");
});

test("a reader who has chosen no row goes to the opening once the list is whole", async () => {
  const rows = [row("first"), row("last")];
  const { kernel, store } = opened(view({ isDraft: true, stepsSoFar: 1, rows: rows.slice(0, 1) }));
  await kernel.answer(0, view({ isDraft: true, rows, opening: rows[1].key }));
  assert.equal(store.cursor.row?.name, "last");
});

test("a list grows unprompted while the reader stays put, and ends in code generation's failure", async () => {
  const rows = [row("first"), row("second"), row("last")];
  const { kernel, store } = opened(view({ isDraft: true, stepsSoFar: 1, rows: rows.slice(0, 1) }));
  await kernel.answer(0, view({ isDraft: true, stepsSoFar: 2, rows: rows.slice(0, 2) }));
  assert.deepEqual([store.cursor.rows.length, store.cursor.row?.name], [2, "first"]);
  store.cursor.select(rows[0].key);
  await kernel.answer(1, view({ isDraft: true, rows, opening: rows[2].key }));
  assert.deepEqual([store.cursor.rows.length, store.cursor.row?.name], [3, "first"]);
  assert.deepEqual(
    kernel.asked.map(({ question }) => (question as GetView).since),
    [1, 2, null],
  );
  await kernel.answer(2, view({ failure: FAILURE, rows }));
  assert.deepEqual(store.failure, FAILURE);
});

test("an unasked question waits for a pause, and a toggle in that time drops it", (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const { kernel, store } = opened();
  const memo = new Memo(store, "panel");
  memo.wonder(CATALOG, "");
  store.accept(view({ identity: "other" }));
  context.mock.timers.tick(PAUSE_MS);
  memo.wonder(CATALOG, "");
  assert.equal(kernel.asked.length, 0);
  context.mock.timers.tick(PAUSE_MS);
  assert.deepEqual(
    kernel.asked.map(({ isAsked }) => isAsked),
    [false],
  );
});

test("when the reader comes to wait, unasked work is urged on, or asked again if it was given up", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  for (const isGivenUp of [false, true]) {
    const { kernel, store } = opened();
    const memo = new Memo(store, "panel");
    memo.wonder(CATALOG, "");
    context.mock.timers.tick(PAUSE_MS);
    if (isGivenUp) await kernel.giveUp(0);
    memo.ask(CATALOG, "");
    assert.deepEqual(
      kernel.sent.map(({ kind }) => kind),
      ["Ask", isGivenUp ? "Ask" : "Urge"],
    );
  }
});

test("what the reader stopped stays stopped, and an answer lasts until a toggle", async () => {
  const { kernel, store } = opened();
  const memo = new Memo(store, "panel");
  memo.ask(CATALOG, "");
  await kernel.giveUp(0);
  memo.ask(CATALOG, "");
  assert.equal(kernel.asked.length, 1);
  memo.askAgain(CATALOG, "");
  await kernel.answer(1, { names: [] });
  assert.deepEqual(memo.known(CATALOG), { names: [] });
  store.accept(view({ identity: "other" }));
  assert.equal(memo.known(CATALOG), undefined);
});

test("two steps are compared forwards, whichever was picked first", () => {
  const run = (occurrence: number) =>
    row("twice", occurrence, { after: `text ${occurrence}`, switch: { occurrence, runs: 2, runsOff: 0 } });
  const { cursor } = opened(view({ rows: [run(0), run(1)] })).store;
  for (const [first, second] of [cursor.rows, cursor.rows.toReversed()]) {
    cursor.select(first.key, second);
    assert.deepEqual(
      [cursor.against?.label, cursor.row && cursor.namesInView(cursor.row)],
      ["twice:0", ["text 0", "text 1"]],
    );
  }
});

test("a toggle stops a long question at once, and says nothing of it", async () => {
  const { kernel, store } = opened();
  store
    .ask("long", { kind: "GetPanel", name: "", options: {}, checkAtAnyCost: false, measures: false }, "")
    .catch(store.fail);
  store.setOption("a", "1");
  assert.deepEqual(kernel.told("Stop"), [kernel.asked[0].id]);
  await kernel.giveUp(0);
  assert.equal(store.error, "");
});

test("a question that the kernel has not read is said to wait, and can be taken back", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const { kernel, store } = opened(view({ values: { a: "0" } }));
  store.setOption("a", "1");
  kernel.reply({ kind: "Received", id: kernel.asked[0].id }, []);
  context.mock.timers.tick(PATIENCE_MS);
  assert.equal(store.backend.isKeptWaiting, false);
  store.setOption("a", "2");
  context.mock.timers.tick(PATIENCE_MS);
  assert.equal(store.backend.isKeptWaiting, true);
  store.backend.stopAll();
  await settled();
  assert.deepEqual([store.backend.isKeptWaiting, store.value("a")], [false, "0"]);
});

test("a large program's counts are asked for one at a time", async () => {
  const rows = ["a", "b"].map((name) => row(name, 0, { counts: null, after: name }));
  const { kernel, store } = opened(view({ rows: [row("first"), ...rows], docs: [], opening: "none" }));
  store.tallies.gather();
  assert.equal(kernel.asked.length, 1);
  await kernel.answer(0, { added: 7 });
  assert.deepEqual(
    [store.tallies.of(rows[0])?.added, kernel.asked[1].question],
    [7, { kind: "GetCounts", before: "text", after: "b" }],
  );
});

test("a very large text is fetched only when it is shown", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  for (const [total, unasked] of [
    [10, true],
    [1_000_000, false],
  ] as const) {
    const result = row("end", 0, { kind: "result", changed: false, before: "start", after: "end", total });
    const { kernel, store } = opened(view({ rows: [row("first"), row("next", 0, { after: "next", total }), result] }));
    const wanted = () => JSON.stringify(kernel.asked.map(({ question }) => question));
    await settled();
    context.mock.timers.tick(1_000);
    await settled();
    store.cursor.select(result.key);
    assert.deepEqual(
      ["next", "start", "end"].map((name) => wanted().includes(`"${name}"`)),
      [unasked, unasked, true],
    );
    store.cursor.setMode("diff");
    assert.ok(wanted().includes('"start"'));
  }
});
