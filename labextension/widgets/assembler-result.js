import { el, svg } from "./dom.js";

/** The array's values along its length. A gap is a value that is not finite. */
function outline(name, points) {
  const finite = points.filter((point) => point !== null);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const height = (value) => (high === low ? 0.5 : (high - value) / (high - low));
  const steps = points.map((value, i) => (value === null ? "" : `${(points[i - 1] ?? null) === null ? "M" : "L"}${i} ${height(value)}`));
  const attributes = {
    viewBox: `0 -0.05 ${points.length - 1} 1.1`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${points.length} evenly spaced items of ${name}`,
  };
  return svg("svg", attributes, svg("path", { d: steps.join("") }));
}

export function resultView({ problem, printed, ran, arrays }) {
  const previews = (arrays ?? []).map(({ name, about, values, points }) =>
    el(
      "div",
      { class: "rtcx-assembler-array" },
      el("div", {}, el("b", {}, name), " ", el("span", { class: "rtcx-muted" }, about), el("pre", { class: "rtcx-mono" }, values)),
      points.length > 0 && outline(name, points),
    ),
  );
  const parts = [
    printed && el("pre", { class: "rtcx-mono rtcx-assembler-printed", tabindex: 0 }, printed),
    problem && el("pre", { class: "rtcx-mono rtcx-assembler-problem" }, problem),
    ran && el("div", { class: "rtcx-muted" }, ran),
    ...previews,
  ];
  return parts.filter(Boolean);
}
