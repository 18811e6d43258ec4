/** Where answers come from: the kernel, or the data inside a saved report. */

import { decompress } from "fzstd";
import type { Answers, AnyQuestion, Pin, Polled, Remember, Reply, Request } from "../protocol";

export type AnswerTo<Q extends AnyQuestion> = Answers[Q["kind"]];

export const PATIENCE_MS = 600; // an idle kernel acknowledges a question far sooner
const POLL_MS = { usual: 1000, least: 15, most: 250 }; // the last two are for a host that holds replies back
export const NOT_HELD = "The report does not hold this. It needs a running notebook.";
const GONE = "The kernel that made this explorer has been restarted or shut down. Run the cell again.";

/** The work behind a question was stopped before it had an answer. */
export class Stopped extends Error {
  constructor() {
    super("Stopped.");
  }
}

export interface Pending<A> {
  answer: Promise<A>;
  /** Say that the reader now waits for it. */
  urge(): void;
  stop(): void;
}

export interface Asking {
  /** False for a question that the reader has not asked, whose work gives way to all other. */
  isAsked?: boolean;
  onProgress?: (text: string) => void;
}

export interface Backend {
  readonly live: boolean;
  /** A report has only the answers that were worked out for it. */
  canAnswer(question: AnyQuestion): boolean;
  ask<Q extends AnyQuestion>(question: Q, asking?: Asking): Pending<AnswerTo<Q>>;
  stopAll(): void;
  tell(request: Pin | Remember): void;
  /** Whether the kernel has not even read a question, as happens while a cell runs. */
  readonly isKeptWaiting: boolean;
  onWaiting: () => void;
}

/** Equal for equal questions, in whatever order their fields were written. */
export function keyOf(question: AnyQuestion): string {
  return JSON.stringify(Object.entries(question).sort(([a], [b]) => a.localeCompare(b)));
}

function unpacked({ buffer, byteOffset, byteLength }: ArrayBufferView): string {
  return new TextDecoder().decode(decompress(new Uint8Array(buffer, byteOffset, byteLength)));
}

export interface Model {
  get(name: string): unknown;
  send(request: Request & { compile?: string }): void;
  on(event: string, callback: (reply: Reply, buffers: ArrayBufferView[]) => void): void;
}

export class KernelBackend implements Backend {
  readonly live = true;
  // Every open page gets every reply, so ids must differ between pages.
  private readonly prefix = Math.random().toString(36).slice(2);
  private count = 0;
  private readonly waiting = new Map<string, (reply: Exclude<Reply, Polled>, buffers: ArrayBufferView[]) => void>();
  /** The questions that the kernel has not read, and whether each is overdue. */
  private readonly unread = new Map<string, boolean>();
  /** The questions whose replies the kernel still keeps for us. */
  private readonly ended: string[] = [];
  /** Whether a poll has ever had to fetch an answer. See outbox.py. */
  private isHeldBack = false;
  private askedAt = 0;
  private pollTimer?: ReturnType<typeof setTimeout>;
  /** While a cell runs, the kernel reads no poll. So that they do not pile up, only one is out at a time. */
  private isPolling = false;
  onWaiting = () => {};

  constructor(private readonly model: Model) {
    model.on("msg:custom", (reply, buffers) => this.receive(reply, buffers));
    // The widget manager sends this when it loses the kernel.
    model.on("comm_live_update", () => {
      for (const id of this.waiting.keys()) this.receive({ kind: "Refused", id, message: GONE });
      this.isPolling = false;
    });
  }

  canAnswer(): boolean {
    return true;
  }

  get isKeptWaiting(): boolean {
    return [...this.unread.values()].includes(true);
  }

  ask<Q extends AnyQuestion>(question: Q, { isAsked = true, onProgress }: Asking = {}): Pending<AnswerTo<Q>> {
    const id = `${this.prefix}-${this.count++}`;
    const answer = new Promise<AnswerTo<Q>>((resolve, reject) => {
      this.waiting.set(id, (reply, buffers) => {
        if (reply.kind === "Received") {
          this.isPolling = false; // the kernel reads again, so a poll that is still out may have been lost
          return this.pollLater();
        }
        if (reply.kind === "Progress") return onProgress?.(reply.text);
        this.waiting.delete(id);
        this.ended.push(id);
        if (reply.kind === "Answered") resolve(JSON.parse(reply.json ?? unpacked(buffers[0])));
        else reject(reply.kind === "Stopped" ? new Stopped() : new Error(reply.message));
      });
    });
    this.unread.set(id, false);
    setTimeout(() => {
      if (!this.unread.has(id)) return;
      this.unread.set(id, true);
      this.onWaiting();
    }, PATIENCE_MS);
    this.askedAt = Date.now();
    const isSent = this.send({ kind: "Ask", id, question, isAsked, ended: this.ended.splice(0) });
    if (!isSent) this.receive({ kind: "Refused", id, message: GONE });
    const tell = (kind: "Urge" | "Stop") => () => this.waiting.has(id) && this.send({ kind, id });
    return { answer, urge: tell("Urge"), stop: tell("Stop") };
  }

  stopAll(): void {
    this.send({ kind: "Stop", id: null });
    for (const id of this.unread.keys()) this.receive({ kind: "Stopped", id });
  }

  tell(request: Pin | Remember): void {
    if (!this.send(request) && request.kind === "Pin") throw new Error(GONE);
  }

  private send(request: Request): boolean {
    try {
      this.model.send(request);
      return true;
    } catch {
      return false;
    }
  }

  /** Where only polls bring answers, a quick one is fetched quickly, and a long wait costs few polls. */
  private pollLater(): void {
    const soon = Math.min(Math.max((Date.now() - this.askedAt) / 4, POLL_MS.least), POLL_MS.most);
    const poll = () => {
      const { prefix: id, isHeldBack } = this;
      this.pollTimer = undefined;
      if (this.isPolling || !this.waiting.size) return;
      this.isPolling = true;
      if (!this.send({ kind: "Poll", id, waiting: [...this.waiting.keys()], isHeldBack })) this.isPolling = false;
    };
    if (this.pollTimer && !this.isHeldBack) return;
    clearTimeout(this.pollTimer);
    this.pollTimer = setTimeout(poll, this.isHeldBack ? soon : POLL_MS.usual);
  }

  private receivePolled({ id, news }: Polled, buffers: ArrayBufferView[]): void {
    if (id !== this.prefix) return;
    const rest = [...buffers];
    this.isPolling = false;
    for (const each of news) {
      this.isHeldBack ||= each.kind !== "Progress" && this.waiting.has(each.id);
      this.receive(each, each.kind === "Answered" && each.json === null ? rest.splice(0, 1) : []);
    }
    this.pollLater();
  }

  private receive(reply: Reply, buffers: ArrayBufferView[] = []): void {
    if (reply.kind === "Polled") {
      this.receivePolled(reply, buffers);
      return;
    }
    const wasOverdue = this.unread.get(reply.id);
    this.unread.delete(reply.id);
    this.waiting.get(reply.id)?.(reply, buffers);
    if (wasOverdue) this.onWaiting();
  }
}
