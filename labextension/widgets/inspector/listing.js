// Source, PTX and SASS side by side. Pointing at a row lights its kin in all three, and a click keeps them lit.
import { el } from "../dom.js";
import { searchPattern } from "./code.js";
import { lineMap } from "./line_map.js";
import { pane } from "./pane.js";
import { checkbox, count, counted, footnote } from "./parts.js";
import { heightFor } from "./rows.js";
import { gutter, placeName } from "./source_rows.js";

const TITLES = { source: "Source", ptx: "PTX", sass: "SASS" };
const NO_ROWS = { text: [], kind: "", position: [], place: [], opcode: [] };
const HINT = "Point at a line to highlight its code. Click to keep the highlight, and again to go to the next part.";
const KEYS = "Arrow keys move through a pane, / searches, and Esc clears.";
const SHARES = { called: "Also, in routines that it calls", doubtful: "Also, from this line or another" };
// A pointer that only crosses a pane must not scroll the others.
const DWELL_MS = 220;

export async function listingView({ ask, target, function: name, preferences, prefer, wish, signal }) {
  const [answer, sources] = await Promise.all([ask("listing", target, name), ask("sources", target)]);
  const lacking = { problem: answer.problem };
  const listing = answer.problem ? { files: [], frames: [], places: [[]], ptx: lacking, sass: lacking } : answer;
  const map = lineMap(listing, { files: sources.files ?? [] });
  const data = { ptx: { ...NO_ROWS, ...listing.ptx }, sass: { ...NO_ROWS, ...listing.sass } };
  const sizes = { ptx: listing.places.map(() => 0), sass: listing.places.map(() => 0) };
  for (const key of ["ptx", "sass"]) for (const place of data[key].place) sizes[key][place]++;
  const status = el("div", { class: "rtcx-i-status", "aria-live": "polite" });
  const columns = el("div", { class: "rtcx-i-panes" });
  let pinned = null;
  let dwell;

  const focusOf = ({ key, row }) => (key === "source" ? map.focusOnRow(row) : map.focusOnPlace(data[key].place[row]));

  function explain({ key, row }, focus) {
    if (key === "source") {
      const { file, line } = map.rows[row];
      const made = (share) =>
        ["ptx", "sass"]
          .filter((other) => !data[other].problem)
          .map((other) => [sizes[other].reduce((sum, size, at) => sum + size * (focus.places[at] === share), 0), other])
          .filter(([number]) => number || share === "own")
          .map(([number, other]) => counted(number, `${TITLES[other]} instruction`))
          .join(", ");
      if (!line) return [file.path, "", ""];
      const more = Object.entries(SHARES).flatMap(([share, words]) => (made(share) ? `${words}: ${made(share)}` : []));
      return [placeName(file, line), focus.rows.length ? made("own") : "No code of its own here.", more.join(" · ")];
    }
    const [mnemonic, category, meaning] = data[key].opcodes[data[key].opcode[row]];
    if (!mnemonic) return ["", HINT, KEYS];
    const where = map.describe(data[key].place[row]) || "No source line";
    const facts = [where, meaning && category, data[key].samples?.[row]?.[2]];
    return [mnemonic, meaning, facts.filter(Boolean).join(" · ")];
  }

  function light(spot) {
    const focus = spot && focusOf(spot);
    const [subject, meaning, facts] = spot ? explain(spot, focus) : ["", HINT, KEYS];
    status.replaceChildren(
      el(
        "div",
        { title: meaning },
        subject && el("code", {}, subject),
        el("span", { class: !subject && "rtcx-muted" }, meaning),
      ),
      el("div", { class: "rtcx-muted", title: facts }, facts),
    );
    const focuses = [focus, pinned && pinned !== spot ? focusOf(pinned) : null].filter((item) => item?.rows.length);
    columns.classList.toggle("rtcx-i-focused", focuses.length > 0);
    for (const item of Object.values(panes)) item.light(focuses);
    return focus;
  }

  function follow({ key }, focus, onward) {
    for (const other of ["ptx", "sass"]) if (other !== key) panes[other].follow(onward);
    if (key !== "source" && focus.rows.length) panes.source.reveal(focus.rows[0]);
  }

  function hover(spot) {
    clearTimeout(dwell);
    const focus = light(spot ?? pinned);
    // What was clicked stays in view. A click on a line with no code lets go of it.
    if (spot && !(pinned && focusOf(pinned).rows.length))
      dwell = setTimeout(() => follow(spot, focus, false), DWELL_MS);
  }

  function pin(spot, onward = false) {
    clearTimeout(dwell);
    for (const [key, item] of Object.entries(panes)) item.select(key === spot?.key ? spot.row : null);
    pinned = spot;
    const focus = light(spot);
    if (spot) follow(spot, focus, onward);
  }

  function makePane(key, lines, more) {
    const onHover = (row) => hover(row === null ? null : { key, row });
    return pane({
      title: TITLES[key],
      lines,
      signal,
      onHover,
      onPick: (row, again) => pin({ key, row }, again),
      ...more,
    });
  }

  function assemblyPane(key, format) {
    const { text, kind, position, place, samples, problem } = data[key];
    const lines = {
      text,
      samples,
      kind: (row) => kind[row],
      gutter: (row) => (position[row] === null ? "" : format(position[row])),
      hues: (row) => map.huesOfPlace(place[row]),
      groups: place,
      isLit: (group, focus) => focus.places[group],
    };
    return makePane(key, lines, { problem, aside: problem ? "" : counted(kind.split("i").length - 1, "instruction") });
  }

  const panes = {
    source: makePane(
      "source",
      {
        text: map.rows.map((row) => row.text),
        kind: (row) => (map.rows[row].line ? "s" : "f"),
        gutter: (row) => gutter(map.rows[row]),
        hues: map.huesOfRow,
        groups: [...map.rows.keys()],
        isLit: (group, focus) => focus.rows.includes(group),
      },
      { problem: !map.rows.length && "There is no source, and no line information." },
    ),
    ptx: assemblyPane("ptx", String),
    sass: assemblyPane("sass", (offset) => offset.toString(16).padStart(4, "0")),
  };

  let matches = [];
  let current = -1;
  const found = el("span", { class: "rtcx-i-found rtcx-muted", "aria-live": "polite" });
  const box = el("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the listing",
    spellcheck: "false",
  });

  function goToMatch(step) {
    if (matches.length) pin(matches[(current = (current + step + matches.length) % matches.length)]);
    found.textContent = matches.length ? `${count(current + 1)} of ${count(matches.length)}` : box.value && "No match";
  }

  function search() {
    const pattern = searchPattern(box.value);
    matches = Object.entries(panes).flatMap(([key, item]) => item.search(pattern).map((row) => ({ key, row })));
    current = -1;
    if (!matches.length) pin(null);
    goToMatch(1);
  }

  function arrange() {
    for (const [key, item] of Object.entries(panes)) {
      item.node.hidden = preferences[`hide ${key}`] ?? false;
      item.showDirectives(preferences.directives ?? false);
      item.node.style.setProperty("--rows", item.size());
    }
    columns.style.setProperty(
      "--height",
      heightFor(Math.max(8, ...Object.values(panes).map((item) => item.size())), 44),
    );
    search();
  }

  const toggle = (label, key, inverted) =>
    checkbox(label, Boolean(preferences[key]) !== inverted, (checked) => {
      prefer(key, checked !== inverted);
      arrange();
    });

  box.addEventListener("input", search);
  box.addEventListener("keydown", (event) => event.key === "Enter" && goToMatch(event.shiftKey ? -1 : 1));
  function onkeydown(event) {
    if (event.key === "Escape" && (pinned || box.value)) {
      box.value = "";
      search();
    } else if (event.target !== box && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      box.focus();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  function onshown() {
    panes.source.reveal(map.start);
    if (wish.sassRow === undefined) return;
    pin({ key: "sass", row: wish.sassRow });
    panes.sass.focus();
  }

  signal.addEventListener("abort", () => clearTimeout(dwell));
  columns.append(...Object.values(panes).map((item) => item.node));
  arrange();
  const toggles = Object.entries(TITLES).map(([key, title]) => toggle(title, `hide ${key}`, true));
  const tools = el("div", { class: "rtcx-i-tools" }, box, found, toggles, toggle("Directives", "directives", false));
  return el("div", { class: "rtcx-i-listing", onkeydown, onshown }, tools, columns, status, footnote(listing.note));
}
