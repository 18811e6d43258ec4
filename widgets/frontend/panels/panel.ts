/** What a panel is. */

import type { Child } from "../dom";
import type { Gutter } from "../protocol";

export interface Panel {
  readonly name: string;
  /** The top-level view that it is in. */
  readonly view: string;
  /** Whether the run in view can answer it. */
  isOffered(): boolean;
  /** Its content, while it is open. */
  draw(): Child[];
  /** Figures for beside the source and the IR, once it has its content. */
  gutter?(): Gutter | undefined;
}
