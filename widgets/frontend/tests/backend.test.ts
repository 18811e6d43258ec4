import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { ReportBackend } from "../kernel/archive";
import { KernelBackend, Stopped } from "../kernel/backend";
import { Library } from "../kernel/library";
import { Requests } from "../kernel/requests";
import { doc, Kernel } from "./kernel";

const CATALOG = { kind: "GetCatalog" } as const;
const PACKED = Buffer.from("KLUv/SAQgQAAeyJuYW1lcyI6WyLDqSJdfQ==", "base64"); // {"names":["é"]}, by Python's zstandard

test("a large answer is read from the message's buffer", async () => {
  const kernel = new Kernel();
  const { answer } = new KernelBackend(kernel).ask(CATALOG);
  kernel.reply({ kind: "Answered", id: kernel.asked[0].id, json: null }, [PACKED]);
  assert.deepEqual(await answer, { names: ["é"] });
});

function waitingForTwo(context: TestContext) {
  context.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const kernel = new Kernel();
  const backend = new KernelBackend(kernel);
  const answers = [backend.ask(CATALOG).answer, backend.ask(CATALOG).answer];
  for (const { id } of kernel.asked) kernel.reply({ kind: "Received", id }, []);
  const polls = () => kernel.sent.filter((request) => request.kind === "Poll");
  return { kernel, backend, answers, polls, tick: (ms: number) => context.mock.timers.tick(ms) };
}

test("answers that come by themselves cost no poll, and the next question lets the kernel drop them", (context) => {
  const { kernel, backend, polls, tick } = waitingForTwo(context);
  for (const at of [0, 1]) kernel.answer(at, {});
  tick(5000);
  backend.ask(CATALOG);
  assert.deepEqual(polls(), []);
  assert.deepEqual(kernel.asked[2].ended, [kernel.asked[0].id, kernel.asked[1].id]);
});

test("polls do not pile up while the kernel is busy", (context) => {
  const { polls, tick } = waitingForTwo(context);
  for (let second = 0; second < 10; second++) tick(1000);
  assert.equal(polls().length, 1);
});

test("once a poll has brought an answer, the next polls come soon", async (context) => {
  const { kernel, answers, polls, tick } = waitingForTwo(context);
  tick(1000);
  const [first, second] = kernel.asked.map(({ id }) => id);
  kernel.reply({ kind: "Polled", id: polls()[0].id, news: [{ kind: "Answered", id: first, json: null }] }, [PACKED]);
  assert.deepEqual(await answers[0], { names: ["é"] });
  tick(250);
  assert.deepEqual(polls()[1], { kind: "Poll", id: polls()[0].id, waiting: [second], isHeldBack: true });
});

test("two pages on one kernel do not take each other's replies", () => {
  const kernel = new Kernel();
  for (const page of [new KernelBackend(kernel), new KernelBackend(kernel)]) page.ask(CATALOG);
  assert.notEqual(kernel.asked[0].id, kernel.asked[1].id);
});

test("being stopped is told from being refused, whatever the refusal says", async () => {
  const kernel = new Kernel();
  const backend = new KernelBackend(kernel);
  const errors = Promise.all([0, 1].map(() => backend.ask(CATALOG).answer.catch((error) => error)));
  await kernel.refuse(0, new Stopped().message);
  await kernel.giveUp(1);
  assert.deepEqual(
    (await errors).map((error) => error instanceof Stopped),
    [false, true],
  );
});

test("a report finds an answer however the question's fields are ordered", async () => {
  const question = { kind: "GetDiff", before: "a", after: "b" } as const;
  const json = JSON.stringify({ left: [0, 1, -2], right: [0, 1, 1] });
  // A Zstandard frame of one block that is stored as it is.
  const frame = [0x28, 0xb5, 0x2f, 0xfd, 0x20, json.length, (json.length * 8 + 1) & 255, json.length >> 5, 0];
  const chunks = [Buffer.concat([Buffer.from(frame), Buffer.from(json)]).toString("base64")];
  const report = new ReportBackend({ answers: [{ question, chunk: 0, span: [0, json.length] }], chunks });
  assert.deepEqual((await report.ask({ after: "b", before: "a", kind: "GetDiff" }).answer).left, [0, 1, -1]);
  await assert.rejects(report.ask({ kind: "GetDiff", before: "b", after: "a" }).answer, /needs a running notebook/);
});

test("progress is that of what the reader waits for", async () => {
  const kernel = new Kernel();
  const requests = new Requests(new KernelBackend(kernel), () => {});
  requests.ask("asked", CATALOG, { label: "" });
  requests.ask("unasked", CATALOG, { label: "", isAsked: false });
  for (const [at, { id }] of kernel.asked.entries()) kernel.reply({ kind: "Progress", id, text: `work ${at}` }, []);
  assert.equal(requests.progress, "work 0");
  await kernel.answer(0, {});
  assert.equal(requests.progress, "work 1");
  await kernel.answer(1, {});
  assert.equal(requests.progress, undefined);
});

test("a text is fetched once, and again after a refusal", async () => {
  const kernel = new Kernel();
  const library = new Library(new KernelBackend(kernel));
  const refused = assert.rejects(library.fetch(["a", "a"]), /gone/);
  await kernel.refuse(0, "gone");
  await refused;
  library.fetch(["a", "a"]);
  assert.equal(library.peek(["a", "a"]), undefined);
  await kernel.answer(1, { docs: [doc("a")], diffs: [] });
  await library.fetch(["a", "a"]);
  assert.deepEqual([kernel.asked.length, library.peek(["a", "a"])?.after.lines], [2, ["a"]]);
});

for (const [lines, kept] of [
  [1, 80],
  [10_000, 15],
  [100_000, 9],
]) {
  test(`of texts of ${lines} lines, the latest ${kept} are kept`, () => {
    const library = new Library(new KernelBackend(new Kernel()));
    const names = Array.from({ length: 100 }, (_, at) => `${at}`);
    library.add(
      names.map((name) => doc(name, Array(lines))),
      [],
    );
    assert.deepEqual(
      names.filter((name) => library.peek([name, name])),
      names.slice(-kept),
    );
  });
}
