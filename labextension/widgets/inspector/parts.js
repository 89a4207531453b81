// Small pieces that several views use.
import { el } from "../dom.js";

export const count = (number) => number.toLocaleString("en-US");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Why there is nothing to show. */
export function notice(text) {
  return el("div", { class: "rtcx-i-notice", role: "note" }, text);
}

export function footnote(text) {
  return text ? el("div", { class: "rtcx-i-footnote" }, text) : null;
}

export function section(title, aside, ...children) {
  const heading = el("div", { class: "rtcx-i-heading" }, el("b", {}, title), aside);
  return el("section", { class: "rtcx-i-section", "aria-label": title }, heading, ...children);
}

export function meter(share) {
  return el("span", { class: "rtcx-i-meter" }, el("span", { style: `width:${100 * Math.min(1, share)}%` }));
}

export function tiles(items) {
  const tile = ({ name, value, warn, share, extra }) =>
    el(
      "div",
      { class: "rtcx-i-tile" },
      el("div", { class: "rtcx-muted" }, name),
      el("div", { class: `rtcx-i-figure${warn ? " rtcx-i-warn" : ""}` }, value),
      share !== undefined && meter(share),
      extra,
    );
  return el("div", { class: "rtcx-i-tiles" }, items.map(tile));
}

export function checkbox(label, checked, onChange) {
  const box = el("input", { type: "checkbox", checked, onchange: () => onChange(box.checked) });
  return el("label", { class: "rtcx-i-check" }, box, label);
}

/** One of several, as tabs or as radio buttons. Options are [value, label, tooltip], and arrow keys move among them. */
export function choice(label, options, value, onChange, role = "radio") {
  const pick = (index) => {
    set(options[index][0]);
    buttons[index].focus();
    onChange(options[index][0]);
  };
  const buttons = options.map(([, text, title], index) =>
    el(
      "button",
      {
        role,
        title,
        onclick: () => pick(index),
        onkeydown: (event) => {
          const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
          if (!step) return;
          event.preventDefault();
          pick((index + step + options.length) % options.length);
        },
      },
      text,
    ),
  );
  function set(chosen) {
    buttons.forEach((button, index) => {
      button.setAttribute(role === "tab" ? "aria-selected" : "aria-checked", options[index][0] === chosen);
      button.tabIndex = options[index][0] === chosen ? 0 : -1;
    });
  }
  set(value);
  const [className, group] = role === "tab" ? ["rtcx-i-tabs", "tablist"] : ["rtcx-i-choice", "radiogroup"];
  return { node: el("div", { class: className, role: group, "aria-label": label }, buttons), set };
}

/** Calls `listener` whenever the node is given a size. */
export function onResize(node, signal, listener) {
  const observer = new ResizeObserver(() => node.clientWidth && listener());
  observer.observe(node);
  signal.addEventListener("abort", () => observer.disconnect());
}
