// The link graph: each input with the symbols that it provides, and a curve to each input that needs one.
import { el, svg } from "../dom.js";
import { notice, onResize } from "./parts.js";

const HINT = "Point at a symbol to see what the link did with it.";

export async function linksView({ ask, target, signal }) {
  const { problem, inputs, unresolved } = await ask("links", target);
  if (problem) return notice(problem);
  const status = el("div", { class: "rtcx-i-status", "aria-live": "polite" });
  const curves = svg("svg", { class: "rtcx-i-curves", "aria-hidden": "true" });
  const users = new Map();
  const edges = [];

  function light(lit, ...words) {
    for (const edge of edges) for (const node of [edge.from, edge.to, edge.path]) node.classList.remove("rtcx-i-lit");
    for (const edge of lit) for (const node of [edge.from, edge.to, edge.path]) node.classList.add("rtcx-i-lit");
    status.replaceChildren(el("div", {}, ...words));
  }
  const rest = () => light([], el("span", { class: "rtcx-muted" }, HINT));
  const pointable = (show) => ({ tabindex: 0, onmouseenter: show, onfocus: show, onmouseleave: rest, onblur: rest });

  function user(index) {
    if (!users.has(index)) {
      const own = () => edges.filter((edge) => edge.to === users.get(index));
      const show = () => light(own(), el("code", {}, inputs[index].name), "needs the symbols that are lit.");
      users.set(index, el("div", { class: "rtcx-i-user", ...pointable(show) }, inputs[index].name));
    }
    return users.get(index);
  }

  function symbolRow({ signature, fate, detail, users: needing }) {
    const names = needing.map((index) => inputs[index].name).join(", ");
    const show = () => light(own, el("code", {}, fate), detail, names && ` Needed by ${names}.`);
    const from = el(
      "div",
      { class: "rtcx-i-symbol", "data-fate": fate, ...pointable(show) },
      el("code", { title: signature }, signature),
      names && el("span", { class: "rtcx-i-needed rtcx-muted" }, `for ${names}`),
      el("span", { class: "rtcx-i-fate" }, fate),
    );
    const own = needing.map((index) => ({ from, to: user(index), path: svg("path", { "data-fate": fate }) }));
    edges.push(...own);
    return from;
  }

  function box({ name, kind, symbols, readable }) {
    const empty = readable ? "Provides nothing." : "This file does not list its symbols.";
    return el(
      "div",
      { class: "rtcx-i-input", "data-absent": !kind },
      el(
        "div",
        { class: "rtcx-i-input-name" },
        el("b", { title: name }, name),
        el("span", { class: "rtcx-muted" }, kind ?? ""),
      ),
      el("div", {}, symbols.length ? symbols.map(symbolRow) : el("div", { class: "rtcx-i-symbol rtcx-muted" }, empty)),
    );
  }

  const boxes = [...inputs, ...(unresolved.length ? [{ name: "Elsewhere", symbols: unresolved }] : [])].map(box);
  const column = (name, title, nodes) =>
    el("div", { class: name }, el("div", { class: "rtcx-muted" }, title), el("div", {}, nodes));
  const graph = el(
    "div",
    { class: "rtcx-i-graph" },
    column("rtcx-i-providers", "Provided by", boxes),
    users.size > 0 && column("rtcx-i-users", "Needed by", [...users.values()]),
    curves,
  );
  curves.append(...edges.map((edge) => edge.path));
  onResize(graph, signal, () => {
    const origin = graph.getBoundingClientRect();
    const point = (node, side) => {
      const rect = node.getBoundingClientRect();
      return [rect[side] - origin.left, rect.top + rect.height / 2 - origin.top];
    };
    const ends = edges.map(({ from, to }) => [...point(from, "right"), ...point(to, "left")]);
    ends.forEach(([x0, y0, x1, y1], index) => {
      const middle = (x0 + x1) / 2;
      edges[index].path.setAttribute("d", `M${x0},${y0}C${middle},${y0} ${middle},${y1} ${x1},${y1}`);
    });
  });
  rest();
  return el("div", { class: "rtcx-i-links" }, el("div", { class: "rtcx-i-scroll" }, graph), status);
}
