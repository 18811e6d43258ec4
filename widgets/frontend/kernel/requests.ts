/** The questions that await an answer, and their progress. */

import type { AnyQuestion } from "../protocol";
import type { AnswerTo, Backend, Pending } from "./backend";

const QUICK_MS = 200; // an answer that comes sooner shows no progress

interface Slot {
  pending: Pending<unknown>;
  isAsked: boolean;
  /** The options that it is about, if it is of no use under others. */
  about?: string;
  outlastsEdits?: boolean;
  label?: string;
  reported?: string;
}

export interface How {
  /** What the work is called, until the kernel says more. */
  label: string;
  isAsked?: boolean;
  about?: string;
  /** It is still needed if an edit is refused, and nobody would ask again. */
  outlastsEdits?: boolean;
}

let askers = 0;

/** For a part of the page to name its questions by, since a notebook can show one explorer twice. */
export const newAsker = () => `asker ${askers++}`;

export class Requests {
  private readonly slots = new Map<string, Slot>();

  constructor(
    private readonly backend: Backend,
    private readonly onProgress: () => void,
    private readonly onAsked: () => void = () => {},
  ) {}

  /**
   * Asking again under the same name stops the earlier question, whose promise then never settles: that is how a late
   * reply is kept from replacing a newer one.
   */
  ask<Q extends AnyQuestion>(name: string, question: Q, { label, isAsked = true, ...how }: How): Promise<AnswerTo<Q>> {
    if (isAsked) this.onAsked();
    const earlier = this.slots.get(name);
    const show = (progress: Partial<Slot>) => {
      if (this.slots.get(name) !== slot) return;
      Object.assign(slot, progress);
      this.onProgress();
    };
    const pending = this.backend.ask(question, { isAsked, onProgress: (reported) => show({ reported }) });
    const slot: Slot = { pending, isAsked, ...how };
    this.slots.set(name, slot);
    earlier?.pending.stop();
    setTimeout(() => show({ label }), QUICK_MS);
    return new Promise((resolve, reject) => {
      const settle = (finish: () => void) => {
        if (this.slots.get(name) !== slot) return;
        this.slots.delete(name);
        if (slot.label || slot.reported || earlier) this.onProgress();
        finish();
      };
      pending.answer.then(
        (answer) => settle(() => resolve(answer)),
        (error) => settle(() => reject(error)),
      );
    });
  }

  has(name: string): boolean {
    return this.slots.has(name);
  }

  /** Whether the reader waits for any. */
  get isAwaited(): boolean {
    return [...this.slots.values()].some((slot) => slot.isAsked);
  }

  urge(name: string): void {
    const slot = this.slots.get(name);
    if (!slot || slot.isAsked) return;
    slot.isAsked = true;
    slot.pending.urge();
  }

  /** Stop what the reader has asked about these options. Unasked work gives way by itself. */
  stopAbout(identity: string): void {
    for (const slot of this.slots.values()) {
      if (slot.about === identity && slot.isAsked && !slot.outlastsEdits) slot.pending.stop();
    }
  }

  /** Stop the questions about any other options. */
  keepOnly(identity: string): void {
    for (const [name, slot] of this.slots) {
      if (slot.about === undefined || slot.about === identity) continue;
      this.slots.delete(name);
      slot.pending.stop();
    }
  }

  /** What the reader waits for comes first, and the kernel's own words before a label. */
  get progress(): string | undefined {
    const slots = [...this.slots.values()].sort((a, b) => Number(a.isAsked) - Number(b.isAsked));
    return slots.findLast((slot) => slot.reported)?.reported ?? slots.findLast((slot) => slot.label)?.label;
  }
}
