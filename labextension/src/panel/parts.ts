/** The small parts that the panel is drawn from. */

import { type Child, el } from "../dom";

export function span(className: string, ...children: Child[]): HTMLElement {
  return el("span", { className: `rtcx-panel-${className}` }, ...children);
}

export function note(...children: Child[]): HTMLElement {
  return el("p", { className: "rtcx-panel-note" }, ...children);
}

export function button(label: string, title: string, onclick: () => void): HTMLButtonElement {
  return el("button", { className: "rtcx-panel-button", name: label, title, onclick }, label);
}

/** Leaves what has not changed alone, and gives the keyboard's focus back to the button of the same name. */
export function redraw(host: HTMLElement, ...children: Child[]): void {
  const drawn = [...el("div", {}, ...children).childNodes];
  const isSame = (node: Node, index: number) => node.isEqualNode(host.childNodes[index]);
  if (drawn.length === host.childNodes.length && drawn.every(isSame)) return;
  const focused = host.querySelector<HTMLButtonElement>("button:focus")?.name;
  host.replaceChildren(...drawn);
  [...host.querySelectorAll("button")].find(({ name }) => name === focused)?.focus({ preventScroll: true });
}
