// The difference between two builds: resources, the instruction mix, and the listings.
import { el } from "../dom.js";
import { changeList } from "./changes.js";
import { checkbox, choice, count, footnote, notice, tiles } from "./parts.js";

const FORMS = [
  ["sass", "SASS"],
  ["ptx", "PTX"],
  ["source", "Source"],
];

export async function differenceView(context) {
  const { ask, target, function: name, overview } = context;
  const [data, others] = await Promise.all([ask("difference", target, name), ask("changed functions", target)]);
  if (data.problem) return notice(data.problem);
  const side = (label, build, arch) => [el("code", {}, label), ` in ${build}`, arch && ` (${arch})`];
  const twoTargets = target === overview.target && overview.beforeTarget !== target;
  const title = el(
    "div",
    { class: "rtcx-i-line" },
    el("span", {}, side(data.before, overview.before, twoTargets && overview.beforeTarget)),
    el("span", { "aria-label": "to" }, "→"),
    el("span", {}, side(data.after, overview.name, twoTargets && target)),
    !others.problem && otherFunctions(others, context),
  );
  const tile = ({ name, before, after, change, verdict }) => ({
    name,
    value: [after, change && el("span", { class: `rtcx-i-step rtcx-i-${verdict}` }, change)],
    extra: el("div", { class: "rtcx-muted" }, before === after ? "unchanged" : `was ${before}`),
  });
  return el("div", {}, title, tiles(data.resources.map(tile)), mixChanges(data.mix), await listings(context, data.mix));
}

function otherFunctions({ changed, added, removed }, { function: name, show }) {
  const link = (label) => el("button", { class: "rtcx-i-link", onclick: () => show({ function: label }) }, label);
  const others = changed.filter((label) => label !== name);
  const group = (word, items) => items.length > 0 && el("span", {}, word, items.slice(0, 6), items.length > 6 && "…");
  const quoted = (labels) => labels.map((label) => el("code", {}, label));
  return el(
    "span",
    { class: "rtcx-i-others rtcx-muted" },
    group("Also changed:", others.map(link)),
    group("New:", quoted(added)),
    group("Gone:", quoted(removed)),
  );
}

function mixChanges({ problem, rows }) {
  if (problem) return null;
  const signed = (step) => `${step > 0 ? "+" : "−"}${count(Math.abs(step))}`;
  const row = ({ name, before, after, change, verdict, opcodes }) => {
    const listed = opcodes.map(([opcode, step]) => `${opcode} ${signed(step)}`).join("   ");
    return el(
      "tr",
      {},
      el("th", { scope: "row" }, name),
      el("td", { class: "rtcx-i-number" }, el("span", { class: "rtcx-muted" }, `${before} → `), after),
      el("td", { class: `rtcx-i-number rtcx-i-${verdict}` }, change),
      el("td", { class: "rtcx-i-opcodes", title: listed }, listed),
    );
  };
  const moved = rows.filter(({ opcodes }) => opcodes.length);
  const heading = el(
    "div",
    { class: "rtcx-i-heading" },
    el("b", {}, "Instruction mix"),
    !moved.length && el("span", {}, "unchanged"),
  );
  return el(
    "section",
    { class: "rtcx-i-section rtcx-i-mix" },
    heading,
    el("table", { class: "rtcx-i-table" }, moved.map(row)),
  );
}

async function listings({ ask, target, function: name, preferences, prefer, signal }, mix) {
  const place = el("div");
  const summary = el("span", { class: "rtcx-i-found rtcx-muted", "aria-live": "polite" });
  let form = preferences.form ?? mix.language ?? "source";
  let latest = 0;

  async function draw() {
    const turn = ++latest;
    normalise.hidden = form === "source";
    const option = preferences.exact ? `${form} exact` : form;
    const changes = await (form === "source" ? ask("source changes", target) : ask("changes", target, name, option));
    if (turn !== latest) return;
    const counts = Object.entries(changes.counts ?? {}).filter(([, number]) => number);
    summary.textContent = counts.map(([kind, number]) => `${count(number)} ${kind}`).join(", ");
    const same = changes.identical ? "Identical." : "The same but for register numbers and labels.";
    const isEmpty = !changes.problem && !counts.length && !(preferences.whole && changes.marks);
    place.replaceChildren(
      changes.problem || isEmpty ? notice(changes.problem ?? same) : changeList(changes, preferences.whole, signal),
    );
  }

  const set = (key) => (value) => {
    prefer(key, value);
    form = preferences.form ?? form;
    draw();
  };
  const normalise = checkbox("Normalise registers", !preferences.exact, (checked) => set("exact")(!checked));
  const tools = [choice("Listing", FORMS, form, set("form")).node, summary, normalise];
  await draw();
  return el(
    "div",
    {},
    el("div", { class: "rtcx-i-tools" }, tools, checkbox("Unchanged lines", Boolean(preferences.whole), set("whole"))),
    place,
    footnote(mix.note),
  );
}
