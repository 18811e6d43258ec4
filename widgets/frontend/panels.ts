/** The panels under the IR: source, findings, collectives, cost, blame, comparison and the pipeline editor. */

import { button, type Child, duration, h, refill } from "./dom";
import type { Answers, Overrides, Place, Source } from "./protocol";
import type { SourceView } from "./source";
import { STAGE_LABELS, type Store } from "./store";

function table(headings: string[], rows: Child[][]): HTMLElement {
  const cells = (tag: "th" | "td", row: Child[]) => h("tr", {}, ...row.map((cell) => h(tag, {}, cell)));
  return h("table", {}, cells("th", headings), ...rows.map((row) => cells("td", row)));
}

type Asked = "blame" | "compare" | "results" | "times" | "catalog";

const note = (text: string) => h("div", "ih-note", text);

export class Panels {
  private readonly tabs = h("div", { class: "ih-tabs ih-panel-tabs", role: "tablist", "aria-label": "Panel" });
  private readonly body = h("div", { class: "ih-panel", role: "tabpanel" });
  readonly element: HTMLElement;
  /** Answers that hold for one set of options, and for one pinned run. */
  private answers: { [K in Asked]?: Answers[K] | Error | "waiting" } = {};
  private answersFor: unknown[] = [];

  constructor(
    private readonly store: Store,
    private readonly source: SourceView,
  ) {
    this.element = h("div", "ih-panels", this.tabs, source.element, this.body);
  }

  draw(): void {
    const { store } = this;
    if (this.answersFor[0] !== store.options || this.answersFor[1] !== store.pinned) {
      this.answers = { catalog: this.answers.catalog };
      this.answersFor = [store.options, store.pinned];
    }
    const insights = store.insights instanceof Error ? undefined : store.insights;
    const canCompile = store.backend.live && !store.about.isDump;
    const panels: Record<string, false | (() => Child[])> = {
      Source: () => [],
      Findings: () => this.withInsights((found) => this.findings(found)),
      Collectives: () => this.withInsights((found) => this.collectives(found)),
      Cost: () =>
        this.withInsights(({ cost }) => [
          table(
            cost.map(([name]) => name),
            [cost.map(([, value]) => value)],
          ),
          note("XLA's estimates, for one device."),
        ]),
      Blame: canCompile && (() => this.blame()),
      Compare: store.backend.live && (() => this.comparison()),
      Pipeline: canCompile && (() => this.pipeline()),
    };
    const counts: Record<string, number | undefined> = {
      Findings: insights?.findings.length,
      Collectives: insights?.collectives.length,
    };
    const tab = (name: string) => {
      const open = () => {
        store.panel = name;
        if (store.insights instanceof Error && store.insights.message === "Stopped.") store.insights = undefined;
        this.draw();
      };
      const label = counts[name] ? `${name} (${counts[name]})` : name;
      const notable = name === "Findings" && counts[name] ? "ih-notable" : undefined;
      return button(label, open, {
        role: "tab",
        class: notable,
        "data-id": name,
        "aria-selected": `${name === store.panel}`,
      });
    };
    refill(
      this.tabs,
      ...Object.keys(panels)
        .filter((name) => panels[name])
        .map(tab),
    );
    this.source.element.hidden = store.panel !== "Source";
    this.body.hidden = store.panel === "Source";
    refill(this.body, ...(panels[store.panel] || (() => []))());
  }

  private withInsights(draw: (insights: Answers["insights"]) => Child[]): Child[] {
    const { insights } = this.store;
    if (!insights) this.store.loadInsights();
    return !insights
      ? [note("Waiting for XLA…")]
      : insights instanceof Error
        ? [note(insights.message)]
        : draw(insights);
  }

  /** Draw an answer, or the button that asks for it. With no label, ask at once. */
  private on<K extends Asked>(
    kind: K,
    parameters: object,
    label: string,
    draw: (answer: Answers[K]) => Child[],
  ): Child[] {
    const { answers } = this;
    const ask = async () => {
      answers[kind] = "waiting";
      const answer = await this.store.ask(kind, kind, { ...parameters }, "Working").catch((error: Error) => error);
      Object.assign(answers, { [kind]: answer });
      this.draw();
    };
    const asker = (text: string) =>
      button(text, () => {
        ask();
        this.draw();
      });
    if (!answers[kind] && !label) ask();
    const answer = answers[kind];
    if (answer === "waiting") return [note("Working…")];
    if (answer instanceof Error) return [note(answer.message), asker(label || "Try again")];
    return answer ? draw(answer as Answers[K]) : [asker(label)];
  }

  private place(place: Place | null): Child {
    return place && button(place.name, () => this.store.goTo(place), { class: "ih-link", title: "Go to this step" });
  }

  private origin(source: Source | null): Child {
    return source && h("code", { class: "ih-dim", title: source.file }, source.text);
  }

  private findings({ findings, unchecked }: Answers["insights"]): Child[] {
    const { store } = this;
    const remedy = (options: Overrides) => {
      const text = Object.entries(options)
        .map((pair) => pair.join("="))
        .join(" ");
      return text && button(`Try ${text}`, () => store.setOptions(options), { disabled: !store.backend.live });
    };
    const caveat = unchecked && note(unchecked);
    if (!findings.length) return [note("Nothing stands out."), caveat];
    const shown = findings.map((finding) =>
      h(
        "div",
        "ih-finding",
        h("div", {}, finding.message),
        h("div", "ih-line-up", this.place(finding.place), this.origin(finding.source), remedy(finding.remedy)),
      ),
    );
    return [...shown, caveat];
  }

  private collectives({ collectives }: Answers["insights"]): Child[] {
    if (!collectives.length) return [note("The compiled program has no collective: no device talks to another.")];
    const rows = collectives.map((found) => [
      button(found.kind, () => this.store.goToInstruction(found.instruction), {
        class: "ih-link",
        title: "Show it in the HLO",
      }),
      found.size,
      h("code", { title: found.groups }, found.groups.length > 60 ? `${found.groups.slice(0, 60)}…` : found.groups),
      this.place(found.place) || "the program",
      this.origin(found.source),
    ]);
    return [table(["Kind", "Bytes", "Device groups", "Made by", "Source"], rows)];
  }

  private blame(): Child[] {
    const label = "Why does jit differ from eager?";
    return this.on("blame", { options: this.store.options }, label, ({ summary, places }) => [
      h("div", "ih-finding", summary),
      places.length && h("div", "ih-line-up", "First matters at:", ...places.map((place) => this.place(place))),
    ]);
  }

  private comparison(): Child[] {
    const { store } = this;
    if (store.pinned === undefined) return [note("Press Pin, then change some options, to compare the two runs.")];
    if (store.pinned === store.options) return [note("This run is pinned as a. Change some options to make b.")];
    const pair = { options: store.options, other: store.pinned };
    const show = (stage: string) => async () => {
      const answer = await store.ask("analysis", "compare", { ...pair, stage }, "Comparing");
      if (answer.texts.length < 2) throw new Error("One of the two runs did not reach this stage.");
      await store.showComparison(answer, "a");
    };
    const link = (stage: string) =>
      button(STAGE_LABELS[stage], () => show(stage)().catch(store.fail), { class: "ih-link" });
    return this.on("compare", pair, "", (answer) => {
      if (store.pinned === null && !store.touched && answer.texts.length === 2) {
        store.touched = true;
        store.showComparison(answer, "a");
      }
      return [
        h("div", "ih-finding", answer.summary),
        ...answer.signatures.map((text, at) => h("div", "ih-clip", h("code", { title: text }, `${"ab"[at]}: ${text}`))),
        h("div", "ih-line-up", "Diff at:", ...store.about.stages.map(link)),
        h(
          "div",
          "ih-line-up",
          ...this.on("results", pair, "Compare the results", ({ verdict, text }) => [
            h("b", {}, `${verdict}: ${text}`),
          ]),
          ...this.on("times", pair, "Time both", ({ seconds }) => [
            `a runs in ${duration(seconds[0])}, b in ${duration(seconds[1])}`,
          ]),
        ),
        h(
          "div",
          "ih-line-up ih-tables",
          table(
            ["Cost", "a", "b"],
            answer.costs[0].map(([name, value], at) => [name, value, answer.costs[1][at][1]]),
          ),
          answer.counts.length &&
            table(
              [`Ops in ${STAGE_LABELS[answer.stage]}`, "a", "b"],
              answer.counts.map(([op, [a, b]]) => [op, `${a}`, `${b}`]),
            ),
        ),
      ];
    });
  }

  private pipeline(): Child[] {
    const passes = this.store.view.pipeline;
    const set = (next: string[]) => this.store.setOptions({ optimize: next.join(",") || "false" });
    const item = (name: string, at: number) => {
      const others = passes.toSpliced(at, 1);
      const move = (arrow: string, to: number, where: string) =>
        button(arrow, () => set(others.toSpliced(to, 0, name)), {
          disabled: !passes[to],
          "aria-label": `Move ${name} ${where}`,
        });
      const remove = button("×", () => set(others), { "aria-label": `Remove ${name}` });
      return h(
        "span",
        "ih-chip",
        h("code", { title: name }, name.replace(/\{.*\}/, "{…}")),
        move("←", at - 1, "earlier"),
        move("→", at + 1, "later"),
        remove,
      );
    };
    const adder = ({ names }: Answers["catalog"]) => {
      const options = ["Add a pass…", ...names].map((name) => h("option", {}, name));
      const menu = h("select", { "aria-label": "Add a pass", "data-id": "add" }, ...options);
      menu.onchange = () => set([...passes, menu.value]);
      return [menu];
    };
    return [
      note("The MLIR passes that optimize stands for, in order."),
      h("div", "ih-line-up", ...passes.map(item), ...this.on("catalog", {}, "", adder)),
    ];
  }
}
