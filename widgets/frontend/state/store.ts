/** Which run and stage the explorer shows, and the actions that change them. The parts of the page read it and draw. */

import { type AnswerTo, type Backend, Stopped } from "../kernel/backend";
import { Requests } from "../kernel/requests";
import type {
  About,
  AnyQuestion,
  Compared,
  Edit,
  Failure,
  Gutter,
  Overrides,
  Pinned,
  Place,
  Remember,
  Row,
  SourceLine,
  View,
} from "../protocol";
import { Cursor } from "./cursor";
import type { Trail } from "./seeking";
import { Tallies } from "./tallies";

export type Topic = "view" | "step" | "status" | "panel" | "figures" | "counts" | "gutter" | "line";

/** A set of options, as the kernel has spelt them. */
export type Run = Pick<View, "identity" | "options">;

export class Store {
  view: View;
  /** What the reader has done to the options since `view` was made. */
  edits: Edit[] = [];
  /** Goes up whenever the view becomes that of other options. */
  toggles = 0;
  /** The run before the last toggle. */
  previous?: Run;
  /** Null stands for the first run that was given to `ipyhlo.compare`. */
  pinned?: Pinned | null;
  /** The open panel's name, or "" for the passes. */
  panel = "";
  query = "";
  trail?: Trail;
  error = "";
  /** The progress of a compile that the cell itself runs. */
  cellProgress = "";
  /** Whether XLA has compiled this run, so that asking about it costs little. */
  isCompiled = false;
  /** Whether the reader has had this run's result checked whatever it costs. */
  isCheckedAtAnyCost = false;
  /** The panel for which the reader has had this run measured, or reduced. */
  measured = "";
  /** From the last panel that had one. It stays until the reader closes it or changes the options. */
  gutter?: Gutter;
  shownLine?: SourceLine;
  /** The user's code that a panel names, besides that of the texts in view. */
  files: View["files"] = {};
  /** In any of this run's stages that the reader has seen. */
  failure: Failure | null = null;
  readonly requests: Requests;
  readonly cursor: Cursor;
  readonly tallies: Tallies = new Tallies(this);

  private readonly listeners = new Set<(topic: Topic) => void>();
  private isStopped = false;
  private wantedStage: string;
  /** The passes that the last of the edits spells out. */
  private wantedPipeline?: { edit: Edit; passes: string[] };

  constructor(
    readonly about: About,
    readonly backend: Backend,
    start: View,
  ) {
    this.requests = new Requests(
      backend,
      () => this.tell("status"),
      () => this.resume(),
    );
    backend.onWaiting = () => (this.cursor.isLoading ? this.tell("status", "step") : this.tell("status"));
    this.cursor = new Cursor(this);
    this.view = start;
    this.wantedStage = start.stage.name;
    if (about.isComparison) this.pinned = null;
    this.accept(start);
  }

  listen(listener: (topic: Topic) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  tell(...topics: Topic[]): void {
    for (const topic of topics) for (const listener of this.listeners) listener(topic);
  }

  fail = (error: Error): void => {
    if (error instanceof Stopped && this.edits.length) return; // the edit stopped it
    this.error = error.message;
    this.isStopped = error instanceof Stopped;
    this.tell("status");
  };

  /** That earlier work was stopped is no news once the reader does anything else. */
  resume(): void {
    if (!this.isStopped) return;
    this.isStopped = false;
    this.error = "";
    queueMicrotask(() => this.tell("status"));
  }

  /** A failure that work in the background has met, in a stage that the reader has not opened. */
  learnOf(failure?: Failure | null): void {
    if (!failure || this.failure) return;
    this.failure = failure;
    queueMicrotask(() => this.tell("status", "panel"));
  }

  get options(): Overrides {
    return this.view.options;
  }

  get run(): Run {
    return { identity: this.view.identity, options: this.view.options };
  }

  /** Ask about the run in view. A toggle stops the question. */
  ask<Q extends AnyQuestion>(name: string, question: Q, label: string, isAsked = true): Promise<AnswerTo<Q>> {
    const about = "options" in question ? this.view.identity : undefined;
    return this.requests.ask(name, question, { label, isAsked, about });
  }

  /** An option's value, with the edits that are still on their way. */
  value(name: string): string {
    const edit = this.edits.findLast((edit) => edit.kind === "SetOption" && edit.name === name);
    return edit?.kind === "SetOption" ? edit.value : this.view.values[name];
  }

  /** Likewise, whether a pass runs. */
  isOn(row: Row): boolean {
    const edit = this.edits
      .filter((edit) => edit.kind === "SwitchPass")
      .findLast(
        ({ stage, name, occurrence }) =>
          stage === this.view.stage.name && name === row.name && [null, row.switch?.occurrence].includes(occurrence),
      );
    return edit ? edit.on : row.kind !== "off";
  }

  /** Likewise, the passes that `optimize` stands for. While another value of it is on its way, they are not known. */
  get pipeline(): string[] | undefined {
    const edit = this.edits.findLast((edit) => "name" in edit && ["optimize", "inline"].includes(edit.name));
    if (!edit) return this.view.pipeline;
    return edit === this.wantedPipeline?.edit ? this.wantedPipeline.passes : undefined;
  }

  setPipeline(passes: string[]): void {
    this.wantedPipeline = { edit: { kind: "SetOption", name: "optimize", value: passes.join(",") || "false" }, passes };
    this.edit(this.wantedPipeline.edit);
  }

  /** Work on the options that the reader is leaving would only compete with this. */
  edit(...edits: Edit[]): void {
    this.edits = [...this.edits, ...edits];
    this.load(this.wantedStage);
    this.requests.stopAbout(this.view.identity);
    this.tell("view", "status", "panel");
  }

  follow(trail?: Trail): void {
    this.trail = trail;
    this.tell("view", "step");
  }

  openPanel(panel: string): void {
    this.panel = panel;
    this.resume();
    this.tell("panel");
  }

  measure(panel: string): void {
    this.measured = panel;
    this.openPanel(panel);
  }

  showFiles(files: View["files"]): void {
    this.files = files;
    this.tell("line");
  }

  showGutter(gutter?: Gutter): void {
    if (gutter === this.gutter) return;
    this.gutter = gutter;
    this.tell("gutter");
  }

  /** Bring a line of the user's code into view. */
  showLine(line: SourceLine): void {
    this.shownLine = line;
    this.tell("line");
  }

  /** A diff against the run that was pinned before is dropped. */
  setPinned(pinned: Pinned): void {
    this.pinned = pinned;
    if (this.cursor.against?.isPinned) this.cursor.select(this.cursor.selected);
    this.tell("panel");
  }

  remember(): void {
    const { row, isTouched } = this.cursor;
    if (!row || !isTouched) return;
    const place = { stage: this.view.stage.name, key: row.key, parent: row.parent, seek: "" };
    this.backend.tell({ kind: "Remember", options: this.options, place });
  }

  /** Go back to where the reader was before the page was reloaded. */
  async restore({ options, place }: Remember): Promise<void> {
    if (await this.load(place.stage, options)) await this.cursor.goTo(place);
  }

  /** Resolves once no edit is on its way. */
  settled(): Promise<void> {
    return new Promise((resolve) => {
      const look = () => {
        if (this.edits.length) return;
        stop();
        resolve();
      };
      const stop = this.listen(look);
      look();
    });
  }

  setOption(name: string, value: string): void {
    this.edit({ kind: "SetOption", name, value });
  }

  switchPass(row: Row, on: boolean, everyRun: boolean): void {
    const occurrence = everyRun ? null : (row.switch?.occurrence ?? null);
    this.edit({ kind: "SwitchPass", stage: this.view.stage.name, name: row.name, occurrence, on });
  }

  /** Resolves to whether the stage was loaded. */
  async load(stage: string, options = this.options): Promise<boolean> {
    const { edits } = this;
    const label = `Compiling to ${this.view.stages.find(({ name }) => name === stage)?.label}`;
    this.cursor.isTouched = true;
    this.wantedStage = stage;
    this.error = "";
    try {
      const since = this.backend.live ? 0 : null;
      const view = await this.requests.ask("view", { kind: "GetView", stage, options, edits, since }, { label });
      this.edits = [];
      this.accept(view);
      return true;
    } catch (error) {
      this.edits = [];
      this.wantedStage = this.view.stage.name;
      this.fail(error as Error);
      this.tell("view", "panel");
      return false;
    }
  }

  accept(view: View): void {
    const earlier = this.view;
    if (view.identity !== earlier.identity) {
      this.toggles++;
      this.previous = this.run;
      this.requests.keepOnly(view.identity);
      this.isCompiled = this.isCheckedAtAnyCost = false;
      this.failure = null;
      this.measured = "";
      this.gutter = undefined;
    }
    this.view = view;
    this.wantedStage = view.stage.name;
    this.isCompiled ||= view.stage.needsXla && !view.isDraft;
    this.failure = view.failure ?? this.failure;
    this.cursor.follow(earlier);
    this.tell("status", "panel");
    this.remember();
    this.finishDraft(view);
  }

  /** Take in a stage that was worked out in the background. Unless it has failed, the reader is left alone. */
  complete(whole: View): void {
    if (whole.identity !== this.view.identity) return;
    const isInView = whole.stage.name === this.view.stage.name;
    this.isCompiled ||= whole.stage.needsXla && !whole.isDraft;
    this.failure = whole.failure ?? this.failure;
    if (whole.failure && isInView) {
      this.accept(whole);
      return;
    }
    if (isInView && this.view.isDraft) {
      this.view = whole;
      this.cursor.grow();
    }
    if (!whole.isDraft) this.tell("status", "panel");
    this.finishDraft(whole);
  }

  /** While XLA runs its passes, each answer has more of them. */
  private finishDraft({ isDraft, stepsSoFar, stage, options }: View): void {
    if (!isDraft || this.requests.has("rest")) return;
    const question = {
      kind: "GetView",
      stage: stage.name,
      options,
      edits: [],
      since: stepsSoFar,
    } satisfies AnyQuestion;
    const label = `${stage.label}: ${stepsSoFar === null ? "generating code" : "running its passes"}`;
    const how = { label, about: this.view.identity, outlastsEdits: true };
    this.requests.ask("rest", question, how).then((whole) => this.complete(whole), this.fail);
  }

  private async reach(stage: string): Promise<boolean> {
    return this.view.stage.name === stage || (await this.load(stage));
  }

  async goTo(place: Place): Promise<void> {
    this.openPanel("");
    if (await this.reach(place.stage)) await this.cursor.goTo(place);
  }

  /** Put the diff against the pinned run among the passes: at a stage, or with null, where the two part. */
  async compareWithPinned(stage: string | null): Promise<void> {
    const question = {
      kind: "GetComparison",
      options: this.options,
      other: this.pinned?.token ?? null,
      stage,
    } as const;
    await this.showComparison(await this.ask("comparison", question, "Comparing"), "a", true);
  }

  /** Show how another run's final IR differs from this one's. */
  async showComparison({ stage, texts }: Compared, label: string, isPinned = false): Promise<void> {
    if (texts.length < 2) throw new Error("One of the two runs did not reach this stage.");
    if (await this.reach(stage)) this.cursor.compare({ label, before: texts[0], after: texts[1], isPinned });
  }
}
