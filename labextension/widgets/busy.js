import { el } from "./dom.js";

// Most jobs end sooner, and a bar for each would flicker.
const DELAY_MS = 500;

/** A line that says what the kernel is doing for a widget, with a button that stops it. */
export function busyBar(model, signal) {
  const text = el("span", { class: "rtcx-muted" });
  const stop = el("button", { onclick: () => model.send({ do: "stop" }) }, "Stop");
  const bar = el("div", { class: "rtcx-busy", role: "status", hidden: true }, text, stop);
  let timer = null;
  const draw = () => {
    text.textContent = model.get("busy");
    if (model.get("busy")) {
      timer ??= setTimeout(() => (bar.hidden = false), DELAY_MS);
    } else {
      clearTimeout(timer);
      timer = null;
      bar.hidden = true;
    }
  };
  model.on("change:busy", draw);
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    model.off("change:busy", draw);
  });
  draw();
  return bar;
}
