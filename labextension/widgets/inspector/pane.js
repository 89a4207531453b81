// One column of the listing: the source, the PTX or the SASS.
import { el } from "../dom.js";
import { code, longest, occurrences, plainText } from "./code.js";
import { notice } from "./parts.js";
import { virtualRows } from "./rows.js";

const RULER_STEPS = 150;

/**
 * `lines` has, for each row of the data: `text`, `groups`, and the functions `kind`, `gutter` and `hues`. A group's rows
 * light up together, where `isLit(group, focus)`.
 * Rows that are hidden are left out, so the list's indices are not the data's. All that leaves here is the data's.
 */
export function pane({ title, aside, problem, lines, signal, onHover, onPick }) {
  const heading = el("div", { class: "rtcx-i-pane-title" }, el("b", {}, title), el("span", {}, aside ?? ""));
  const node = el("section", { class: "rtcx-i-pane", "aria-label": title }, heading);
  const texts = lines.text.map(plainText);
  const ruler = el("div", { class: "rtcx-i-ruler", "aria-hidden": "true" });
  let shown = [];
  let focuses = [];
  let pattern = null;
  let members = new Map();
  // The list's indices, in order, for each group that is lit.
  let lit = [];

  const isLit = (group) => focuses.some((focus) => lines.isLit(group, focus));

  function draw(index) {
    const row = shown[index];
    const hues = lines.hues(row);
    const style = hues.length > 0 && `--hue:${hues[0]};--last-hue:${hues.at(-1)}`;
    const sample = lines.samples && (lines.samples[row] ?? ["", 0]);
    return el(
      "div",
      { "data-kind": lines.kind(row), "data-hue": hues.length > 0, style },
      el("span", { class: "rtcx-i-gutter" }, lines.gutter(row)),
      sample && el("span", { class: "rtcx-i-sample", style: `--heat:${sample[1]}` }, sample[0]),
      code(lines.text[row], occurrences(texts[row], pattern)),
    );
  }

  const list = virtualRows({
    label: title,
    draw,
    signal,
    restyle: (row, index) => row.classList.toggle("rtcx-i-lit", isLit(lines.groups[shown[index]])),
    onHover: (index) => onHover(index < 0 ? null : shown[index]),
    onPick: (index, again) => onPick(shown[index], again),
  });
  node.append(problem ? notice(problem) : el("div", { class: "rtcx-i-pane-body" }, list.node, ruler));
  const gutterWidth = longest(lines.text.map((_, row) => lines.gutter(row)));
  node.style.setProperty("--gutter", `${Math.max(2, gutterWidth)}ch`);

  if (!problem && navigator.clipboard) {
    const copy = () => navigator.clipboard.writeText(shown.map((row) => texts[row]).join("\n"));
    heading.append(el("button", { onclick: copy, "aria-label": `Copy the ${title}` }, "Copy"));
  }

  function drawRuler() {
    const steps = Array(RULER_STEPS).fill(" ");
    if (list.isScrollable()) {
      for (const indices of lit)
        for (const index of indices) steps[Math.floor((index / shown.length) * RULER_STEPS)] = "x";
    }
    const percent = (step) => `${(100 * step) / RULER_STEPS}%`;
    const mark = (run) => el("span", { style: `top:${percent(run.index)};height:${percent(run[0].length)}` });
    ruler.replaceChildren(...[...steps.join("").matchAll(/x+/g)].map(mark));
  }

  const indexOf = (row) => shown.findIndex((other) => other >= row);

  return {
    node,
    size: () => shown.length,
    showDirectives(wanted) {
      const top = shown[list.visible()[0]];
      shown = [...lines.text.keys()].filter((row) => wanted || lines.kind(row) !== "d");
      members = new Map();
      shown.forEach((row, index) => {
        const group = lines.groups[row];
        (members.get(group) ?? members.set(group, []).get(group)).push(index);
      });
      list.setRows(shown.length, longest(shown.map((row) => texts[row])) + gutterWidth + (lines.samples ? 14 : 6));
      if (top) list.reveal(indexOf(top), 0);
    },
    light(next) {
      focuses = next;
      lit = [];
      if (focuses.length) members.forEach((indices, group) => isLit(group) && lit.push(indices));
      drawRuler();
      list.restyle();
    },
    /** Brings what is lit into view. With `onward`, the next stretch of it. */
    follow(onward = false) {
      const [top, end] = list.visible();
      const firstFrom = (start) =>
        lit.reduce((least, indices) => Math.min(least, indices.find((index) => index >= start) ?? Infinity), Infinity);
      if (!lit.length || (!onward && firstFrom(top) < end)) return;
      list.reveal(onward && firstFrom(end) < Infinity ? firstFrom(end) : firstFrom(0));
    },
    reveal: (row) => list.reveal(indexOf(row)),
    select(row) {
      list.setCursor(row === null ? -1 : indexOf(row));
      if (row !== null) list.reveal(indexOf(row));
    },
    focus: () => list.node.focus({ preventScroll: true }),
    /** Highlights the pattern, and gives the rows that have it. */
    search(next) {
      pattern = next;
      list.redraw();
      return pattern && !node.hidden ? shown.filter((row) => texts[row].search(pattern) >= 0) : [];
    },
  };
}
