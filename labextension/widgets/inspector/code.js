// Coloured lines: runs with tabs between them, each starting with one character that names its colour.
import { el } from "../dom.js";

export const plainText = (line) => line.slice(1).replace(/\t./g, "");

/** `marks` are the [start, end] ranges of its plain text to highlight, in order. */
export function code(line, marks = []) {
  const node = el("span", { class: "rtcx-i-code" });
  let position = 0;
  for (const run of line.split("\t")) {
    const text = run.slice(1);
    const span = run[0] === " " ? node : node.appendChild(el("span", { class: `rtcx-c-${run[0]}` }));
    let done = 0;
    for (const [start, end] of marks) {
      const [from, to] = [Math.max(start - position, done), Math.min(end - position, text.length)];
      if (from >= to) continue;
      span.append(text.slice(done, from), el("mark", {}, text.slice(from, to)));
      done = to;
    }
    span.append(text.slice(done));
    position += text.length;
  }
  return node;
}

/** Finds the text as it is, in any case. */
export function searchPattern(text) {
  return text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : null;
}

export function occurrences(text, pattern) {
  return pattern ? [...text.matchAll(pattern)].map((found) => [found.index, found.index + found[0].length]) : [];
}

export function longest(texts) {
  return texts.reduce((most, text) => Math.max(most, text.length), 0);
}
