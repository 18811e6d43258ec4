/** The answers inside a saved report. archive.py describes how they are stored. */

import { decompress } from "fzstd";
import type { AnyQuestion, Diff, Report, Stored } from "../protocol";
import { type AnswerTo, type Backend, keyOf, NOT_HELD, type Pending } from "./backend";

const MOST_UNPACKED = 3;

function sums(steps: number[]): number[] {
  let sum = 0;
  return steps.map((step) => {
    sum += step;
    return sum;
  });
}

function absolute(question: AnyQuestion, answer: unknown): unknown {
  const diff = answer as Diff;
  return question.kind === "GetDiff" ? { ...diff, left: sums(diff.left), right: sums(diff.right) } : answer;
}

export class ReportBackend implements Backend {
  readonly live = false;
  readonly isKeptWaiting = false;
  onWaiting = () => {};
  private readonly stored: Map<string, Stored>;
  private readonly unpacked = new Map<number, Uint8Array>();

  constructor(private readonly report: Pick<Report, "answers" | "chunks">) {
    this.stored = new Map(report.answers.map((each) => [keyOf(each.question), each]));
  }

  canAnswer(question: AnyQuestion): boolean {
    return this.stored.has(keyOf(question));
  }

  ask<Q extends AnyQuestion>(question: Q): Pending<AnswerTo<Q>> {
    return { answer: this.read(question) as Promise<AnswerTo<Q>>, urge() {}, stop() {} };
  }

  private async read(question: AnyQuestion): Promise<unknown> {
    if (question.kind === "GetTexts") {
      const all = (parts: AnyQuestion[]) => Promise.all(parts.map((part) => this.read(part)));
      return { docs: await all(question.docs), diffs: await all(question.diffs) };
    }
    const stored = this.stored.get(keyOf(question));
    if (!stored) throw new Error(NOT_HELD);
    return absolute(question, JSON.parse(new TextDecoder().decode(this.chunk(stored.chunk).subarray(...stored.span))));
  }

  private chunk(at: number): Uint8Array {
    const bytes =
      this.unpacked.get(at) ?? decompress(Uint8Array.from(atob(this.report.chunks[at]), (byte) => byte.charCodeAt(0)));
    this.unpacked.delete(at);
    this.unpacked.set(at, bytes);
    if (this.unpacked.size > MOST_UNPACKED) this.unpacked.delete([...this.unpacked.keys()][0]);
    return bytes;
  }

  stopAll(): void {}

  tell(): void {}
}
