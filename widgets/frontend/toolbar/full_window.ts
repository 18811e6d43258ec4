/** Fill the window with the explorer. */

/** Colab and VS Code put outputs in a frame that is as tall as they are, so filling that would gain nothing. */
const isFramed = () => document.defaultView?.top !== document.defaultView;

export const isPossible = () => !isFramed() || document.fullscreenEnabled;

export const isFilledBy = (root: HTMLElement) => Boolean(root.popover) || root.matches(":fullscreen");

export function flip(root: HTMLElement): void {
  if (isFramed()) {
    if (isFilledBy(root)) document.exitFullscreen();
    else root.requestFullscreen();
    return;
  }
  // A popover stands above all of the page, while a fixed position would be clipped to the notebook's panel.
  root.popover = root.popover ? null : "manual";
  if (root.popover) root.showPopover();
}
