/** Answers that hold for as long as the run in view stays the same. */

import { button, type Child, h } from "../dom";
import { type AnswerTo, keyOf, NOT_HELD, Stopped } from "../kernel/backend";
import { newAsker } from "../kernel/requests";
import type { AnyQuestion } from "../protocol";
import type { Store, Topic } from "./store";

export const PAUSE_MS = 700; // before an unasked question, so that a run of toggles does not start a compile for each

type State<A> =
  | { is: "waiting"; wasAsked: boolean }
  | { is: "known"; answer: A }
  | { is: "refused"; error: Error; wasAsked: boolean };

export const note = (text: string) => h("div", "ih-note", text);

export class Memo {
  private states = new Map<string, State<unknown>>();
  private toggles = 0;
  private readonly asker = newAsker();

  /** `topic` is told when an answer comes. */
  constructor(
    private readonly store: Store,
    private readonly topic: Topic,
  ) {}

  state<Q extends AnyQuestion>(question: Q): State<AnswerTo<Q>> | undefined {
    if (this.toggles !== this.store.toggles) {
      this.toggles = this.store.toggles;
      this.states = new Map();
    }
    return this.states.get(keyOf(question)) as State<AnswerTo<Q>> | undefined;
  }

  known<Q extends AnyQuestion>(question: Q): AnswerTo<Q> | undefined {
    const state = this.state(question);
    return state?.is === "known" ? state.answer : undefined;
  }

  /** Ask after a pause, on nobody's behalf, unless it has been asked by then. */
  wonder(question: AnyQuestion, label: string, pauses = true): void {
    const { toggles } = this.store;
    if (this.state(question)) return;
    const ask = () => {
      const isStillOpen = this.store.toggles === toggles && !this.store.edits.length && !this.state(question);
      if (isStillOpen) this.send(question, label, false);
    };
    setTimeout(ask, this.store.backend.live && pauses ? PAUSE_MS : 0);
  }

  /** Ask for the reader. What was given up only because they had not asked is asked again. */
  ask(question: AnyQuestion, label: string): void {
    const state = this.state(question);
    if (state?.is === "waiting" && !state.wasAsked) {
      state.wasAsked = true;
      this.store.requests.urge(this.asker + keyOf(question));
    }
    const wasGivenUp = state?.is === "refused" && state.error instanceof Stopped && !state.wasAsked;
    if (!state || wasGivenUp) this.send(question, label, true);
  }

  askAgain(question: AnyQuestion, label: string): void {
    this.state(question);
    this.send(question, label, true);
  }

  /** Draw an answer, or the button that asks for it. With no label for that, ask at once. */
  draw<Q extends AnyQuestion>(question: Q, label: string, draw: (answer: AnswerTo<Q>) => Child[]): Child[] {
    if (!this.store.backend.canAnswer(question))
      return [label ? button(label, () => {}, { disabled: true, title: NOT_HELD }) : note(NOT_HELD)];
    if (!label) this.ask(question, "Working");
    const state = this.state(question);
    const press = () => {
      this.askAgain(question, "Working");
      this.store.tell(this.topic);
    };
    if (!state) return [button(label, press)];
    if (state.is === "refused") return [note(state.error.message), button(label || "Try again", press)];
    return state.is === "known" ? draw(state.answer) : [note("Working…")];
  }

  private async send(question: AnyQuestion, label: string, wasAsked: boolean): Promise<void> {
    const [{ states, store }, key] = [this, keyOf(question)];
    const waiting = { is: "waiting" as const, wasAsked };
    states.set(key, waiting);
    try {
      states.set(key, { is: "known", answer: await store.ask(this.asker + key, question, label, wasAsked) });
    } catch (error) {
      states.set(key, { is: "refused", error: error as Error, wasAsked: waiting.wasAsked });
    }
    store.tell(this.topic);
  }
}
