/** The line that says whether the MLIR passes changed the result. It asks the kernel in the background. */

import { button, h } from "./dom";
import type { Answers, Overrides } from "./protocol";
import type { Store } from "./store";

const PAUSE_MS = 700; // so that a run of toggles does not start a check for each

export class ResultLine {
  private options?: Overrides;
  private answer?: Answers["check"];
  private timer = 0;

  constructor(private readonly store: Store) {}

  draw(): HTMLElement | false {
    const { store } = this;
    if (this.options !== store.options) clearTimeout(this.timer);
    if (!store.view.runsPasses) return false;
    if (this.options !== store.options) {
      this.options = store.options;
      this.answer = undefined;
      this.timer = window.setTimeout(() => this.ask(false), store.backend.live ? PAUSE_MS : 0);
    }
    const line = h("div", { class: "ih-status ih-check", "data-verdict": this.answer?.verdict ?? "checking" });
    if (!this.answer) {
      line.append(h("span", "ih-dim", "Checking the result…"));
      return line;
    }
    const { verdict, reason, waits } = this.answer;
    line.append(h("span", {}, h("b", {}, verdict), h("span", "ih-dim", `: ${reason}`)));
    if (waits && store.backend.live) line.append(button("Check now", () => this.ask(true), { class: "ih-link" }));
    if (verdict === "differs") line.append(button("Which pass?", () => this.showFinding(), { class: "ih-link" }));
    return line;
  }

  private async ask(asked: boolean): Promise<void> {
    const { store, options } = this;
    const settle = (answer?: Answers["check"]) => {
      if (options !== this.options) return;
      this.answer = answer;
      store.tell("status");
    };
    settle();
    try {
      const answer = await store.ask("check", "check", { options, asked }, "Checking the result");
      settle(answer);
      if (asked && answer.verdict !== "not checked") store.forgetInsights();
    } catch (error) {
      settle({ verdict: "not checked", reason: (error as Error).message, waits: true });
    }
  }

  private showFinding(): void {
    this.store.panel = "Findings";
    this.store.tell("panel");
  }
}
