import { busyBar } from "./busy.js";
import { el, onPress, root } from "./dom.js";
import { entryTable } from "./cache-entries.js";
import { refreshWhenOutdated } from "./refresh.js";
import { withSignal } from "./mounting.js";

const MIN_REFRESH_MS = 2000;
const COUNTERS = ["memory_hits", "memory_misses", "disk_hits", "disk_misses"];

function meter({ name, used, limit, text }) {
  const share = limit ? Math.min(1, used / limit) : 1;
  const fill = el("div", { class: share > 0.9 ? "rtcx-cache-full" : "" });
  fill.style.width = used ? `max(3px, ${100 * share}%)` : "0";
  const bar = { role: "meter", "aria-label": name, "aria-valuenow": used, "aria-valuemax": limit, "aria-valuetext": text };
  return tile(name, el("div", {}, text), el("div", { class: "rtcx-cache-bar", ...bar }, fill));
}

function tile(name, ...content) {
  return el("div", { class: "rtcx-cache-tile" }, el("div", { class: "rtcx-muted" }, name), ...content);
}

function counterTable(counters) {
  const names = COUNTERS.map((name) => el("th", { scope: "col" }, name.replace("_", " ")));
  const rows = Object.entries(counters).map(([kind, counts]) =>
    el("tr", {}, el("th", { scope: "row" }, kind), ...COUNTERS.map((name) => el("td", {}, counts[name].toLocaleString("en")))),
  );
  return el("table", {}, el("thead", {}, el("tr", {}, el("th", {}, "this notebook"), ...names)), el("tbody", {}, ...rows));
}

/** Others may share the folder, so it takes a second press. */
function clearButton(clear) {
  const button = el("button", {}, "Clear");
  const arm = (armed) => {
    button.textContent = armed ? "Clear all entries?" : "Clear";
    button.classList.toggle("rtcx-cache-armed", armed);
  };
  onPress(button, () => {
    const armed = button.classList.contains("rtcx-cache-armed");
    if (armed) clear();
    arm(!armed);
  });
  button.addEventListener("blur", () => arm(false));
  return button;
}

/** Other processes change the folder unannounced, so it is read again whenever the user comes back to the widget. */
function refreshOnReturn(model, widget, signal) {
  let inView = false;
  let last = Date.now();
  const refresh = () => {
    if (!inView || model.get("busy") || Date.now() - last < MIN_REFRESH_MS) return;
    last = Date.now();
    model.send({ do: "refresh" });
  };
  const observer = new IntersectionObserver((entries) => {
    inView = entries.at(-1).isIntersecting;
    refresh();
  });
  observer.observe(widget);
  widget.addEventListener("pointerenter", refresh);
  addEventListener("focus", refresh, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
}

function render({ model, el: output, signal }) {
  const place = el("span", { class: "rtcx-cache-place rtcx-mono rtcx-muted" });
  const tiles = el("div", { class: "rtcx-cache-tiles" });
  const counters = el("div", { class: "rtcx-cache-counters" });
  const notice = el("span", { class: "rtcx-cache-notice rtcx-muted", role: "status" });
  const evict = el("button", { onclick: () => model.send({ do: "evict", keys: entries.chosen() }) });
  const remark = el("div", { class: "rtcx-cache-remark" });
  const onChoice = (count) => {
    evict.disabled = !count;
    evict.textContent = count ? `Evict ${count}` : "Evict";
  };
  const list = (change) => {
    model.set("listing", { ...model.get("listing"), ...change });
    model.save_changes();
  };
  const entries = entryTable(model.get("listing"), onChoice, list);
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter by name" });
  filter.addEventListener("input", () => list({ filter: filter.value }));
  const reread = el("button", { onclick: () => model.send({ do: "reread" }), title: "Read the folder again" }, "Refresh");
  const preload = el("button", { onclick: () => model.send({ do: "preload" }), title: "Read from disk into memory" }, "Preload");
  const tools = [filter, notice, reread, preload, evict, clearButton(() => model.send({ do: "clear" }))];
  const heading = el("div", { class: "rtcx-cache-row" }, el("b", {}, "Cache"), place);
  const toolRow = el("div", { class: "rtcx-cache-row" }, ...tools);
  const widget = root("rtcx-cache", heading, tiles, counters, toolRow, busyBar(model, signal), remark, entries.element);
  output.append(widget);

  const draw = {
    counters: (value) => counters.replaceChildren(counterTable(value)),
    notice: (value) => (notice.textContent = value),
    listing(value) {
      if (document.activeElement !== filter) filter.value = value.filter;
      entries.list(value);
    },
    contents(value) {
      remark.textContent = value.remark;
      remark.hidden = !value.remark;
      place.textContent = value.place;
      const saved = tile("time saved", el("div", { class: "rtcx-cache-saved" }, `${value.saved.toFixed(1)} s`));
      tiles.replaceChildren(saved, ...value.meters.map(meter));
      entries.show(value.entries);
    },
  };
  for (const [name, drawOne] of Object.entries(draw)) {
    model.on(`change:${name}`, () => drawOne(model.get(name)));
    drawOne(model.get(name));
  }
  refreshWhenOutdated(model, widget, signal);
  refreshOnReturn(model, widget, signal);
}

export default { render: withSignal(render) };
