// Two listings lined up: side by side where there is room, and else one above the other.
import { el } from "../dom.js";
import { code, longest, plainText } from "./code.js";
import { counted, onResize } from "./parts.js";
import { heightFor, virtualRows } from "./rows.js";

const CONTEXT = 3;
const NARROW = 560;
const SIGNS = { before: "−", after: "+" };

export function changeList(changes, whole, signal) {
  const { marks } = changes;
  const opened = new Set();
  let rows = [];
  let isNarrow = false;

  /** Runs of unchanged lines fold into one row, until that is picked. */
  function layOut() {
    rows = [];
    const add = (from, to) => {
      for (let line = from; line < to; line++) rows.push({ line, sides: isNarrow ? ["after"] : ["before", "after"] });
    };
    for (const { 0: run, index: start } of marks.matchAll(/=+|#|[^=#]+/g)) {
      const end = start + run.length;
      const [from, to] = [start && start + CONTEXT, end === marks.length ? end : end - CONTEXT];
      if (run[0] === "=" && !whole && !opened.has(start) && to - from > 1) {
        add(start, from);
        rows.push({ fold: start, size: to - from });
        add(to, end);
      } else if (isNarrow && !"=#".includes(run[0])) {
        for (const side of ["before", "after"]) {
          for (let line = start; line < end; line++)
            if (changes[side][line] !== null) rows.push({ line, sides: [side] });
        }
      } else add(start, end);
    }
    list.node.style.height = heightFor(rows.length);
    list.setRows(rows.length);
  }

  function half(line, side) {
    const text = changes[side][line];
    const isChanged = text !== null && !"=#".includes(marks[line]);
    const other = changes[side === "before" ? "after" : "before"][line];
    const ranges = marks[line] === "~" ? differingPart(plainText(text), plainText(other)) : [];
    return el(
      "span",
      { class: "rtcx-i-half", "data-side": text === null ? "none" : isChanged && side, title: text && plainText(text) },
      el("span", { class: "rtcx-i-gutter" }, changes[`${side}Gutter`][line]),
      el("span", { class: "rtcx-i-sign" }, isChanged ? SIGNS[side] : ""),
      text !== null && code(text, ranges),
    );
  }

  function draw(index) {
    const { line, sides, size } = rows[index];
    if (size) return el("div", { class: "rtcx-i-fold" }, `⋯ ${counted(size, "unchanged line")}`);
    return el(
      "div",
      { "data-kind": marks[line] === "#" && "f" },
      sides.map((side) => half(line, side)),
    );
  }

  const list = virtualRows({ label: "Changes", draw, signal });
  function unfold() {
    const index = list.cursor();
    if (!rows[index]?.size) return;
    opened.add(rows[index].fold);
    layOut();
    list.setCursor(index);
  }
  list.node.addEventListener("click", unfold);
  list.node.addEventListener("keydown", (event) => event.key === "Enter" && unfold());
  list.node.classList.add("rtcx-i-changes");
  list.node.style.setProperty(
    "--gutter",
    `${Math.max(2, longest(changes.beforeGutter), longest(changes.afterGutter))}ch`,
  );
  // Laying out changes the list's height, which must not happen while sizes are being reported.
  onResize(list.node, signal, () => {
    if (isNarrow === list.node.offsetWidth < NARROW) return;
    isNarrow = !isNarrow;
    requestAnimationFrame(layOut);
  });
  layOut();
  return list.node;
}

/** What is left of a line, in whole words, when the start and the end that it shares with the other are taken off. */
function differingPart(text, other) {
  const [mine, theirs] = [text, other].map((line) => line.match(/[\w#%]+|[^]/gu) ?? []);
  const shorter = Math.min(mine.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shorter && mine[head] === theirs[head]) head++;
  while (head + tail < shorter && mine.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const offset = (words) => mine.slice(0, words).join("").length;
  return head ? [[offset(head), offset(mine.length - tail)]] : [];
}
