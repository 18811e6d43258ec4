/** What a panel is. */

import type { Child } from "../dom";
import type { Gutter } from "../protocol";

export interface Panel {
  readonly name: string;
  /** Whether the run in view can answer it. Without this, any can. */
  isOffered?(): boolean;
  /** Its content, while it is open. */
  draw(): Child[];
  /** Figures for beside the source and the IR, once it has its content. */
  gutter?(): Gutter | undefined;
  /** A number for its tab. This is called whether or not it is open. */
  count?(): number | undefined;
  /** Whether any count is worth a look. */
  readonly isNotable?: boolean;
}
