// What a kernel uses: amounts, the instruction mix, occupancy, and live registers.
import { el, svg } from "../dom.js";
import { chart, roundSteps } from "./chart.js";
import { count, counted, footnote, meter, notice, section, tiles } from "./parts.js";

const LIMITERS = {
  none: "with every warp in use",
  registers: "limited by registers",
  "shared memory": "limited by shared memory",
  "block count": "limited by the number of blocks that a multiprocessor holds",
  "block size": "limited by the block size, which leaves warps over",
  "launch bounds": "past its __launch_bounds__",
};
const percent = (fraction) => `${Math.round(100 * fraction)}%`;

export async function resourcesView(context) {
  const { ask, target, function: name } = context;
  const data = await ask("resources", target, name);
  if (data.problem) return notice(data.problem);
  const parts = [mixSection(data.mix), occupancySection(context), pressureSection(context)];
  return el("div", {}, tiles(data.tiles), el("div", { class: "rtcx-i-sections" }, parts), footnote(data.note));
}

function mixSection({ problem, language, rows, total, note }) {
  if (problem) return section("Instruction mix", null, notice(problem));
  const row = ({ name, count: number, opcodes }) => {
    const listed = opcodes.map(([opcode, times]) => `${opcode} ${count(times)}`).join(", ");
    return el(
      "tr",
      { title: `${percent(number / total)}: ${listed}` },
      el("th", { scope: "row" }, name),
      el("td", { class: "rtcx-i-number" }, count(number)),
      el("td", { class: "rtcx-i-bar" }, meter(number / rows[0].count)),
      el("td", { class: "rtcx-i-opcodes" }, opcodes.map(([opcode]) => opcode).join(" ")),
    );
  };
  const aside = el("span", {}, `as written in the ${language.toUpperCase()}, not as run`);
  return section("Instruction mix", aside, el("table", { class: "rtcx-i-table" }, rows.map(row)), footnote(note));
}

function occupancySection({ ask, target, function: name, hasKernel, preferences, prefer, signal }) {
  const place = el("div");
  const input = el("input", { type: "number", min: 0, step: 1024, value: preferences.shared ?? 0, onchange });
  const label = el("label", { class: "rtcx-i-shared" }, "Dynamic shared", input, "B");
  input.disabled = !hasKernel;
  function onchange() {
    prefer("shared", Math.max(0, Math.round(Number(input.value))));
    draw();
  }
  async function draw() {
    const shared = preferences.shared ?? 0;
    const { problem, points, best } = await ask("occupancy", target, name, shared);
    if (shared !== (preferences.shared ?? 0)) return;
    place.replaceChildren(...(problem ? [notice(problem)] : occupancyChart(points, best, signal)));
  }
  draw();
  return section("Occupancy by block size", label, place);
}

function occupancyChart(points, best, signal) {
  const bar = (x, y) => (point, index) => {
    const height = Math.max(2, y(0) - y(point.fraction));
    const box = { x: x(index) + 1, y: y(0) - height, width: Math.max(1, x(1) - x(0) - 2), height, rx: 1.5 };
    return svg("rect", { ...box, "data-limiter": point.limiter });
  };
  const describe = (index) => {
    const { threads, fraction, blocks, limiter } = points[index];
    const outcome = blocks ? `${percent(fraction)} in ${counted(blocks, "block")}` : "cannot launch";
    return [el("b", {}, `${threads} threads: `), `${outcome}, ${LIMITERS[limiter]}`];
  };
  const present = Object.keys(LIMITERS).filter((limiter) => points.some((point) => point.limiter === limiter));
  return [
    chart({
      label: "Occupancy by block size",
      size: points.length,
      top: 1,
      xTicks: points.flatMap(({ threads }, index) => (threads % 256 && index ? [] : [[index, threads]])),
      yTicks: [0, 0.25, 0.5, 0.75, 1].map((value) => [value, percent(value)]),
      plot: (x, y) => points.map(bar(x, y)),
      describe,
      home: points.findIndex((point) => point.threads === best),
      signal,
    }),
    el(
      "div",
      { class: "rtcx-i-legend" },
      "Limiter",
      present.map((limiter) => el("span", { "data-limiter": limiter }, limiter)),
    ),
  ];
}

function pressureSection({ ask, target, function: name, hasKernel, show, signal }) {
  const place = el("div");
  const aside = el("span");
  async function draw(option = null) {
    place.replaceChildren(el("div", { class: "rtcx-i-waiting" }, "Working…"));
    const data = await ask("pressure", target, name, option);
    if (data.problem) {
      const onclick = () => draw("patiently");
      const button = data.slow && hasKernel ? [el("button", { onclick }, "Find them anyway")] : [];
      return place.replaceChildren(notice(data.problem), ...button);
    }
    const peak = data.live.reduce((most, live) => Math.max(most, live), 0);
    aside.textContent = `at most ${peak}${data.allocated ? `, of ${data.allocated} allocated` : ""}`;
    const onPick = (index) => show({ view: "listing" }, { sassRow: data.row[index] });
    place.replaceChildren(pressureChart(data, peak, onPick, signal));
  }
  draw();
  const node = section("Live registers along the SASS", aside, place);
  node.classList.add("rtcx-i-wide");
  return node;
}

function pressureChart({ live, text, place, allocated }, peak, onPick, signal) {
  const levels = roundSteps(Math.max(peak, allocated ?? 0, 1), 4);
  function plot(x, y) {
    // Where many instructions share a pixel, the highest stands for them, so that no peak is lost.
    const stride = Math.ceil(live.length / (x(live.length) - x(0)));
    let outline = "";
    for (let index = 0; index < live.length; index += stride) {
      outline += `V${y(Math.max(...live.slice(index, index + stride)))}H${x(Math.min(live.length, index + stride))}`;
    }
    const limit = { class: "rtcx-i-limit", x1: x(0), x2: x(live.length), y1: y(allocated), y2: y(allocated) };
    return [
      svg("path", { class: "rtcx-i-area", d: `M${x(0)},${y(0)}${outline}V${y(0)}` }),
      ...(allocated ? [svg("line", limit)] : []),
    ];
  }
  return chart({
    label: "Live registers along the SASS. Enter shows the instruction in the listing",
    size: live.length,
    top: levels.at(-1),
    xTicks: roundSteps(live.length, 6).flatMap((index) => (index < live.length ? [[index, count(index)]] : [])),
    yTicks: levels.map((value) => [value, value]),
    plot,
    describe: (index) => [
      el("b", {}, `${live[index]} live `),
      `at instruction ${count(index)}${place[index] && `, ${place[index]}`}: `,
      el("code", {}, text[index]),
    ],
    home: live.indexOf(peak),
    onPick,
    signal,
  });
}
