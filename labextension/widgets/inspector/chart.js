// A chart of a series of values, with a cursor for the pointer and the arrow keys.
import { el, svg } from "../dom.js";
import { onResize } from "./parts.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [150, 38, 12, 10, 22];

/**
 * Item `i` of `size` spans x(i) to x(i + 1). `plot(x, y)` gives the shapes, and ticks are [value, label].
 * `describe(i)` is the line under the chart, for the item at the cursor, which rests at `home`.
 */
export function chart({ label, size, top, xTicks, yTicks, plot, describe, home, onPick, signal }) {
  const picture = svg("svg", { height: HEIGHT, width: "100%", "aria-hidden": "true" });
  const readout = el("div", { class: "rtcx-i-readout" });
  const attributes = {
    role: "slider",
    tabindex: 0,
    "aria-label": label,
    "aria-valuemin": 0,
    "aria-valuemax": size - 1,
  };
  const node = el("div", { class: "rtcx-i-chart", ...attributes }, picture, readout);
  const cursor = svg("rect", { class: "rtcx-i-cursor", y: TOP, height: HEIGHT - TOP - BOTTOM });
  const width = () => Math.max(1, node.clientWidth - LEFT - RIGHT);
  const x = (index) => LEFT + (index / size) * width();
  const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM);
  let at = home;

  function move(index) {
    at = Math.max(0, Math.min(size - 1, index));
    cursor.setAttribute("x", x(at));
    cursor.setAttribute("width", Math.max(1.5, x(at + 1) - x(at)));
    readout.replaceChildren(...describe(at));
    node.setAttribute("aria-valuenow", at);
    node.setAttribute("aria-valuetext", readout.textContent);
  }

  onResize(node, signal, () => {
    const level = ([value, text]) => [
      svg("line", { x1: LEFT, x2: x(size), y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    ];
    const tick = ([index, text]) => svg("text", { x: x(index + 0.5), y: HEIGHT - 6, "text-anchor": "middle" }, text);
    picture.replaceChildren(...yTicks.flatMap(level), ...xTicks.map(tick), ...plot(x, y), cursor);
    move(at);
  });
  const indexAt = (event) =>
    Math.floor(((event.clientX - picture.getBoundingClientRect().left - LEFT) / width()) * size);
  picture.addEventListener("mousemove", (event) => move(indexAt(event)));
  picture.addEventListener("mouseleave", () => move(home));
  if (onPick) picture.addEventListener("click", () => onPick(at));
  node.addEventListener("keydown", (event) => {
    const page = Math.ceil(size / 20);
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -page, PageDown: page, Home: -size, End: size }[event.key];
    if (step) move(at + step);
    else if (event.key === "Enter" && onPick) onPick(at);
    else return;
    event.preventDefault();
  });
  node.classList.toggle("rtcx-i-pickable", Boolean(onPick));
  return node;
}

/** Round values from 0, the last of them at or past `most`. */
export function roundSteps(most, wanted) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(most / wanted)));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * wanted >= most);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}
