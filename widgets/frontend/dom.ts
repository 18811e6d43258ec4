/** Build elements. Strings only ever become text nodes, so users' text cannot become markup. */

export type Child = Node | string | false | null | undefined | 0;
export type Attributes = Record<string, string | number | boolean | undefined | ((event: never) => void)>;

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value as EventListener);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

export function fill<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

/** Some hosts put a widget in a shadow root, and the document then knows only that root's host. */
export function focusedNear(element: Element): Element | null {
  return (element.getRootNode() as Document | ShadowRoot).activeElement ?? null;
}

/** Like `fill`, but the keyboard stays on the control that has the same `data-id`. */
export function refill(element: HTMLElement, ...children: Child[]): void {
  const active = focusedNear(element);
  const focused = active instanceof HTMLElement && element.contains(active);
  fill(element, ...children);
  if (!focused) return;
  const controls = [...element.querySelectorAll<HTMLElement>("[data-id]")];
  const same = controls.find((control) => control.dataset.id === active.dataset.id);
  (same ?? element.closest<HTMLElement>(".ipyhlo"))?.focus({ preventScroll: true });
}

export function button(label: string, onclick: () => void, attributes: Attributes = {}): HTMLButtonElement {
  return h("button", { type: "button", "data-id": label, onclick, ...attributes }, label);
}

export function shape(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

export function download(name: string, type: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type }));
  // VS Code saves a file when the link's click reaches the body, so the link must be in the page.
  const link = document.body.appendChild(h("a", { href, download: name }));
  link.click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const grouped = new Intl.NumberFormat("en").format;

export function plural(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function duration(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return seconds >= 0.001 ? `${(seconds * 1e3).toFixed(1)} ms` : `${(seconds * 1e6).toFixed(0)} µs`;
}

/** The kernel quotes code in backticks. */
export function prose(text: string): Child[] {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}
