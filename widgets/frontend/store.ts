/** The explorer's state, and every action that changes it. The parts of the page only read it and draw. */

import { type Backend, Library, type Parameters } from "./backend";
import type { About, Answers, Diff, Doc, Overrides, Place, Row, View } from "./protocol";

export type Mode = "diff" | "before" | "after" | "graph";
export type Topic = "view" | "step" | "status" | "panel";

export interface Shown {
  names: [string, string];
  before: Doc;
  after: Doc;
  diff?: Diff;
}

export const STAGE_LABELS: Record<string, string> = {
  jaxpr: "jaxpr",
  stablehlo: "StableHLO",
  hlo: "XLA",
  llvm: "LLVM",
  native: "native",
};

export class Store {
  view: View;
  /** The options that `view` was made with, and those that the reader has since asked for. */
  options: Overrides = {};
  wanted = this.options;
  /** The options before the last toggle. */
  previous?: Overrides;
  /** Null stands for the first run that was given to `ipyhlo.compare`. */
  pinned?: Overrides | null;
  selected = "";
  /** A step, or a comparison, that replaces the selected step's own two texts. */
  against?: { label: string; before: string; after?: string };
  shown?: Shown;
  rewrites = new Map<string, Row[]>();
  insights?: Answers["insights"] | Error;
  panel = "Source";
  query = "";
  error = "";
  /** Text to look for in the next step that is shown. */
  seek = "";
  readonly progress = new Map<string, string>();
  touched = false;

  private modes = { pass: "diff" as Mode, end: "after" as Mode };
  private readonly places: Record<string, string> = {};
  private readonly library: Library;
  private readonly tasks = new Map<string, AbortController>();
  private readonly listeners = new Set<(topic: Topic) => void>();
  private wantedStage: string;
  private insightsTimer = 0;

  constructor(
    readonly about: About,
    readonly backend: Backend,
    start: View,
  ) {
    this.library = new Library(backend);
    this.view = start;
    this.wantedStage = start.stage;
    if (about.pinned) {
      this.pinned = null;
      this.panel = "Compare";
    }
    this.accept(start);
  }

  listen(listener: (topic: Topic) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  tell(...topics: Topic[]): void {
    for (const topic of topics) for (const listener of this.listeners) listener(topic);
  }

  /**
   * Ask on behalf of a task. Asking again under the same name outdates the earlier request, whose promise then never
   * settles: that is how a late reply is kept from replacing a newer one.
   */
  ask<K extends keyof Answers>(task: string, kind: K, parameters: Parameters, label: string): Promise<Answers[K]> {
    this.cancel(task);
    const controller = new AbortController();
    const { signal } = controller;
    this.tasks.set(task, controller);
    const onProgress = (text: string) => {
      if (this.tasks.get(task) !== controller) return;
      this.progress.set(task, text);
      this.tell("status");
    };
    setTimeout(() => this.progress.has(task) || onProgress(label), 200);
    return new Promise((resolve, reject) => {
      const settle = (finish: () => void) => {
        if (signal.aborted) return;
        this.tasks.delete(task);
        if (this.progress.delete(task)) this.tell("status");
        finish();
      };
      this.backend.ask(kind, parameters, { onProgress, signal }).then(
        (answer) => settle(() => resolve(answer)),
        (error) => settle(() => reject(error)),
      );
    });
  }

  private cancel(task: string): void {
    this.tasks.get(task)?.abort();
    this.tasks.delete(task);
    this.progress.delete(task);
  }

  fail = (error: Error): void => {
    this.error = error.message;
    this.tell("status");
  };

  get rows(): Row[] {
    return this.view.rows.flatMap((row) => [row, ...(this.rewrites.get(row.key) ?? [])]);
  }

  get row(): Row | undefined {
    return this.rows.find((row) => row.key === this.selected);
  }

  /** A pass opens on its diff, and the two ends of a stage on their text. */
  private get modeSlot(): "pass" | "end" {
    const isPass = this.row?.kind === "pass" && this.row.changed;
    return isPass || this.against ? "pass" : "end";
  }

  get mode(): Mode {
    const mode = this.modes[this.modeSlot];
    if (["jaxpr", "native"].includes(this.view.stage) && !this.against) return "after";
    return mode === "graph" && !this.hasGraph ? "after" : mode;
  }

  get hasGraph(): boolean {
    return ["stablehlo", "hlo"].includes(this.view.stage);
  }

  setMode(mode: Mode): void {
    if (mode === "graph") this.modes = { pass: mode, end: mode };
    else if (this.mode === "graph") this.modes = { pass: "diff", end: "after" };
    this.modes[this.modeSlot] = mode;
    this.tell("step");
  }

  value(name: string): string {
    return (this.wanted === this.options ? undefined : this.wanted[name]) ?? this.view.values[name];
  }

  setOptions(changes: Overrides): void {
    this.wanted = { ...this.wanted, ...changes };
    this.load(this.wantedStage);
  }

  /** Switch every run of a pass on or off in the current stage. */
  switchPass(row: Row, on: boolean): void {
    const names = [row.name, row.pipeline].flatMap((name) => [name, `${this.view.stage}:${name}`]);
    const excluded = this.value("excluded_passes").split(",").filter(Boolean);
    const next = on ? excluded.filter((name) => !names.includes(name)) : [...excluded, names[1]];
    this.setOptions({ excluded_passes: next.join(",") });
  }

  /** Resolves to whether the stage was loaded. */
  async load(stage: string): Promise<boolean> {
    const options = this.wanted;
    this.touched = true;
    this.wantedStage = stage;
    this.error = "";
    if (options !== this.options) for (const task of ["insights", "rewrites", "analysis", "rest"]) this.cancel(task);
    try {
      const kind = this.backend.live ? "draft" : "view";
      const view = await this.ask("view", kind, { stage, options }, `Compiling to ${STAGE_LABELS[stage]}`);
      if (options !== this.options) {
        this.previous = this.options;
        this.options = options;
        this.insights = undefined;
        this.cancel("check");
      }
      this.accept(view);
      return true;
    } catch (error) {
      this.wanted = this.options;
      this.wantedStage = this.view.stage;
      this.fail(error as Error);
      this.tell("view");
      return false;
    }
  }

  /** The whole view differs from its draft only if code generation failed, so otherwise the reader is left alone. */
  complete(whole: View): void {
    if (!whole.failure || whole.cell !== this.view.cell) return;
    if (whole.stage === this.view.stage) this.accept(whole);
    else {
      this.view.failure = whole.failure;
      this.tell("status");
    }
  }

  accept(view: View): void {
    const sameStage = view.stage === this.view.stage;
    const opened = sameStage ? view.rows.filter((row) => this.rewrites.has(row.key)) : [];
    const place = this.places[view.stage];
    this.view = view;
    this.wantedStage = view.stage;
    this.against = undefined;
    this.rewrites = new Map();
    this.library.add(view.bundle);
    const parent = opened.find((row) => place?.startsWith(`${row.name}/`));
    const first = view.rows.find((row) => row.kind === "failed" || row.kind === "result" || row.key === view.opening);
    const row = parent ?? nearest(view.rows, place) ?? first ?? view.rows.find((row) => row.changed) ?? view.rows[0];
    this.selected = row?.key ?? "";
    if (!row) this.shown = undefined;
    this.tell("view", "status", "panel");
    this.show();
    for (const row of opened.filter((row) => row.kind === "pass")) this.open(row, parent === row ? place : undefined);

    if (view.isDraft && !this.tasks.has("rest")) {
      const rest = this.ask("rest", "view", { stage: view.stage, options: this.options }, "XLA: generating code");
      rest.then((whole) => this.complete(whole), this.fail);
    }
    clearTimeout(this.insightsTimer);
    // After a pause, so that a run of toggles does not start a compile for each.
    if (view.isSmall && !this.insights) this.insightsTimer = window.setTimeout(() => this.loadInsights(true), 700);
  }

  forgetInsights(): void {
    this.cancel("insights");
    this.insights = undefined;
    this.tell("panel");
  }

  async loadInsights(quietly = false): Promise<void> {
    if (this.tasks.has("insights") || this.wanted !== this.options) return;
    // A compile that nobody asked for must not keep XLA's worker from the notebook for long.
    const isWanted = () => ["Findings", "Collectives", "Cost"].includes(this.panel) || this.tasks.has("view");
    const giveUp = () => {
      if (isWanted()) return;
      this.cancel("insights");
      this.tell("status");
    };
    if (quietly) this.insightsTimer = window.setTimeout(giveUp, 8_000);
    const label = quietly ? "XLA is compiling, for the findings" : "Compiling with XLA";
    this.insights = await this.ask("insights", "insights", { options: this.options }, label).catch((error) => error);
    this.tell("panel");
  }

  select(key: string, against?: Row): void {
    this.touched = true;
    this.selected = this.places[this.view.stage] = key;
    this.against = against && { label: against.name, before: against.after };
    this.tell("view");
    this.show();
  }

  /** List the patterns that mattered in an Enzyme pass, and perhaps go to one. */
  async open(row: Row, place?: string): Promise<void> {
    const parameters = { index: row.index, options: this.options };
    const view = this.view;
    try {
      const { rows } = await this.ask("rewrites", "rewrites", parameters, "Finding the patterns that mattered");
      if (view !== this.view) return;
      this.rewrites.set(row.key, rows);
      const target = nearest(rows, place);
      if (target) this.select(target.key);
      else this.tell("view");
    } catch (error) {
      this.fail(error as Error);
    }
  }

  close(row: Row): void {
    this.rewrites.delete(row.key);
    this.select(this.row ? this.selected : row.key);
  }

  async goTo(place: Place): Promise<void> {
    if (this.view.stage !== place.stage && !(await this.load(place.stage))) return;
    const row = this.view.rows.find((row) => row.index === place.index);
    if (row) this.select(row.key);
    if (row && place.pattern) await this.open(row, `${row.name}/${place.name}#0`);
  }

  async goToInstruction(label: string): Promise<void> {
    if (this.view.stage !== "hlo" && !(await this.load("hlo"))) return;
    this.seek = `${label} = `;
    this.modes.end = "after";
    this.select("Result#0");
  }

  async showComparison(answer: Answers["compare"], label: string): Promise<void> {
    if (this.view.stage !== answer.stage && !(await this.load(answer.stage))) return;
    this.against = { label, before: answer.texts[0], after: answer.texts[1] };
    this.modes.pass = "diff";
    this.show();
  }

  private show(): void {
    const row = this.row;
    if (!row) {
      this.tell("step");
      return;
    }
    const names = this.namesInView(row);
    const [before, after] = names.map((name) => this.library.peek("document", { name }));
    const diff = this.library.peek("diff", { before: names[0], after: names[1] });
    const fetched = this.fetch(names);
    const isCurrent = () => this.row !== undefined && String(this.namesInView(this.row)) === String(names);
    const draw = (shown: Shown) => {
      if (!isCurrent()) return;
      this.shown = shown;
      this.tell("step");
      setTimeout(() => this.fetchAhead(row), 50);
    };
    if (before && after && (diff || names[0] === names[1])) draw({ names, before, after, diff });
    else {
      this.tell("step");
      fetched.then(draw, (error) => isCurrent() && this.fail(error));
    }
  }

  namesInView(row: Row): [string, string] {
    return [this.against?.before ?? row.before, this.against?.after ?? row.after];
  }

  private async fetch(names: [string, string]): Promise<Shown> {
    const [before, after, diff] = await Promise.all([
      this.library.get("document", { name: names[0] }),
      this.library.get("document", { name: names[1] }),
      names[0] === names[1] ? undefined : this.library.get("diff", { before: names[0], after: names[1] }),
    ]);
    return { names, before, after, diff };
  }

  private async fetchAhead(from: Row): Promise<void> {
    const rows = this.rows;
    const following = rows.slice(rows.indexOf(from) + 1).filter((row) => row.changed);
    for (const row of following.slice(0, 2)) {
      if (this.row !== from) return;
      await this.fetch([row.before, row.after]).catch(() => undefined);
    }
  }
}

/** The row with this key or, if a toggle has removed it, another run of the same pass. */
function nearest(rows: Row[], key?: string): Row | undefined {
  const name = key?.replace(/\d+$/, "");
  return rows.find((row) => row.key === key) ?? rows.findLast((row) => row.key.replace(/\d+$/, "") === name);
}
