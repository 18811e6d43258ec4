/** Where answers come from: the kernel, or the data inside a saved report. */

import type { Answers } from "./protocol";

export type Parameters = Record<string, unknown>;

export interface Asking {
  onProgress?: (text: string) => void;
  /** Aborted when the answer is no longer wanted. */
  signal?: AbortSignal;
}

export interface Backend {
  readonly live: boolean;
  ask<K extends keyof Answers>(kind: K, parameters: Parameters, asking?: Asking): Promise<Answers[K]>;
  stop(): void;
}

/** The same as `key` in session.py. */
export function keyOf(kind: string, parameters: Parameters): string {
  const names = Object.keys(parameters).filter((name) => name !== "options");
  return [kind, ...names.sort().map((name) => parameters[name])].join("|");
}

function inflate(bytes: BlobPart): Promise<never> {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json() as Promise<never>;
}

interface Reply {
  id: string;
  progress?: string;
  error?: string;
  json?: string;
}

export interface Model {
  get(name: string): unknown;
  send(message: unknown): void;
  on(event: string, callback: (reply: Reply, buffers: BlobPart[]) => void): void;
}

export class KernelBackend implements Backend {
  readonly live = true;
  // Every open page gets every reply, so ids must differ between pages.
  private readonly prefix = Math.random().toString(36).slice(2);
  private count = 0;
  private readonly waiting = new Map<string, (reply: Reply, buffers: BlobPart[]) => void>();

  constructor(private readonly model: Model) {
    model.on("msg:custom", (reply, buffers) => this.waiting.get(reply.id)?.(reply, buffers));
  }

  ask<K extends keyof Answers>(kind: K, parameters: Parameters, asking: Asking = {}): Promise<Answers[K]> {
    const id = `${this.prefix}-${this.count++}`;
    return new Promise((resolve, reject) => {
      this.waiting.set(id, (reply, buffers) => {
        if (reply.progress !== undefined) return asking.onProgress?.(reply.progress);
        this.waiting.delete(id);
        if (reply.error) reject(new Error(reply.error));
        else resolve(reply.json ? JSON.parse(reply.json) : inflate(buffers[0]));
      });
      asking.signal?.addEventListener("abort", () => this.waiting.has(id) && this.model.send({ kind: "outdated", id }));
      this.model.send({ kind, id, parameters });
    });
  }

  stop(): void {
    this.model.send({ kind: "stop" });
  }
}

export class ReportBackend implements Backend {
  readonly live = false;

  constructor(private readonly answers: Record<string, string>) {}

  ask<K extends keyof Answers>(kind: K, parameters: Parameters): Promise<Answers[K]> {
    const packed = this.answers[keyOf(kind, parameters)];
    if (!packed) return Promise.reject(new Error("The report does not hold this. It needs a running notebook."));
    return inflate(Uint8Array.from(atob(packed), (character) => character.charCodeAt(0)));
  }

  stop(): void {}
}

interface Held {
  promise: Promise<unknown>;
  value?: unknown;
}

/** Texts and diffs are named by their content, so they never go stale. Only the latest few are kept. */
export class Library {
  private readonly held = new Map<string, Held>();

  constructor(private readonly backend: Backend) {}

  add(bundle: Record<string, unknown>): void {
    for (const [key, value] of Object.entries(bundle)) this.keep(key, { promise: Promise.resolve(value), value });
  }

  /** The answer if it is here already, so that a step can be drawn within the same frame. */
  peek<K extends "document" | "diff">(kind: K, parameters: Parameters): Answers[K] | undefined {
    return this.held.get(keyOf(kind, parameters))?.value as Answers[K] | undefined;
  }

  get<K extends "document" | "diff">(kind: K, parameters: Parameters): Promise<Answers[K]> {
    const key = keyOf(kind, parameters);
    let entry = this.held.get(key);
    if (!entry) {
      const fresh: Held = { promise: this.backend.ask(kind, parameters) };
      fresh.promise.then(
        (value) => Object.assign(fresh, { value }),
        () => this.held.delete(key),
      );
      entry = fresh;
    }
    this.keep(key, entry);
    return entry.promise as Promise<Answers[K]>;
  }

  private keep(key: string, entry: Held): void {
    this.held.delete(key);
    this.held.set(key, entry);
    const lines = (value: unknown) => (value as { lines?: string[] } | undefined)?.lines?.length ?? 0;
    let total = [...this.held.values()].reduce((sum, { value }) => sum + lines(value), 0);
    for (const [oldest, { value }] of this.held) {
      if (this.held.size <= 9 || (this.held.size <= 80 && total <= 150_000)) break;
      this.held.delete(oldest);
      total -= lines(value);
    }
  }
}
