/** Draws the sections' contents. Names and messages are only ever text. */

import { el } from "../dom";
import { note, span } from "./parts";
import type { CacheUsage, Counters, Details, Environment } from "../kernel/protocol";
import type { Row } from "./rows";

const EDITED = "Its cell has changed since it was run. A launch runs the earlier text.";

export function environmentView({ device, target, remark, problem, tools }: Environment): HTMLElement {
  return el(
    "div",
    { className: "rtcx-panel-inset" },
    problem && el("p", { className: "rtcx-panel-problem" }, problem),
    device && el("div", {}, el("b", {}, device), " ", span("detail", target)),
    remark && span("reason", remark),
    el("dl", {}, ...Object.entries(tools).flatMap(([name, version]) => [el("dt", {}, name), el("dd", {}, version)])),
  );
}

/** A row's button is named by the row's id. */
export function listView(rows: Row[], activeIndex: number, whenEmpty: string): HTMLElement {
  if (!rows.length) return note(whenEmpty);
  return el("ul", {}, ...rows.map((row) => el("li", {}, rowView(row, row.cellIndex === activeIndex))));
}

export function listSummary(rows: Row[]): string {
  const count = (mark: Row["mark"]) => rows.filter((row) => row.mark === mark).length;
  const troubles = (["failed", "stale"] as const).filter(count).map((mark) => `${count(mark)} ${mark}`);
  return troubles.join(", ") || String(rows.length || "");
}

function rowView({ id, name, detail, mark, reason, isEdited }: Row, isActive: boolean): HTMLElement {
  const edited = isEdited && el("span", { className: "rtcx-panel-edited", title: EDITED }, "edited");
  const view = el(
    "button",
    { className: "rtcx-panel-row", name: id, title: [name, detail, reason].filter(Boolean).join("\n") },
    span("line", span("name", name), " ", span("detail", detail), " ", edited, " ", mark && span("mark", mark)),
    reason && span("reason", reason),
  );
  if (mark || isEdited) view.dataset.mark = mark ?? "edited";
  if (isActive) view.setAttribute("aria-current", "true");
  return view;
}

export function cacheView(counters: Details["counters"], usage: CacheUsage | null): HTMLElement {
  const heading = ["", "memory", "disk", "built"].map((text) => el("th", { scope: "col" }, text));
  const counts = Object.entries(counters).map(([kind, count]) =>
    el("tr", {}, el("th", { scope: "row" }, kind), ...outcomes(count).map((n) => el("td", {}, n.toLocaleString()))),
  );
  const meters = (usage?.meters ?? []).map(({ name, used, limit, text }) => {
    const bar = el("progress", { max: limit, value: used });
    return el("label", { className: "rtcx-panel-meter" }, span("detail", name), text, bar);
  });
  return el(
    "div",
    { className: "rtcx-panel-inset", title: usage?.place ?? "" },
    el("table", {}, el("thead", {}, el("tr", {}, ...heading)), el("tbody", {}, ...counts)),
    ...meters,
  );
}

/** How many requests were served from memory, from disk, and by a build. */
function outcomes({ memory_hits, memory_misses, disk_hits }: Counters): number[] {
  return [memory_hits, disk_hits, memory_misses - disk_hits];
}
