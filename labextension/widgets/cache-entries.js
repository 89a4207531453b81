import { el } from "./dom.js";

const PAGE = 200;
const KIB = 1024;

const size = (bytes) =>
  bytes < KIB ? `${bytes} B` : bytes < KIB ** 2 ? `${(bytes / KIB).toFixed(1)} KiB` : `${(bytes / KIB ** 2).toFixed(1)} MiB`;

function when(seconds) {
  const date = new Date(seconds * 1000);
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  const rest = isThisYear ? { hour: "numeric", minute: "2-digit" } : { year: "numeric" };
  return date.toLocaleString(undefined, { month: "short", day: "numeric", ...rest });
}

const COLUMNS = [
  { key: "name", title: "name", isText: true },
  { key: "kind", title: "kind", isText: true },
  { key: "target", title: "target", isText: true },
  { key: "size", title: "size", format: size },
  { key: "hits", title: "hits" },
  { key: "time_saved", title: "time saved", format: (seconds) => `${seconds.toFixed(2)} s` },
  { key: "last_use", title: "last use", format: when },
];

/**
 * The cache's entries, to choose from. `listing` is `{ filter, sort, descending }`.
 * `onChoice` is told how many are chosen, and `onSort` the order that a heading asks for.
 */
export function entryTable(listing, onChoice, onSort) {
  let entries = [];
  let limit = PAGE;
  const chosen = new Set();

  const sortBy = ({ key, isText }) => onSort({ sort: key, descending: listing.sort === key ? !listing.descending : !isText });
  const align = (column) => (column.isText ? "rtcx-cache-text" : null);
  const headings = COLUMNS.map((column) =>
    el("th", { scope: "col", class: align(column) }, el("button", { onclick: () => sortBy(column) }, column.title)),
  );
  const body = el("tbody");
  const more = el("button", { onclick: () => draw((limit += PAGE)) });
  const empty = el("p", { class: "rtcx-muted" });
  const table = el("table", {}, el("thead", {}, el("tr", {}, el("th", { "aria-label": "chosen" }), ...headings)), body);

  function row(entry) {
    const box = el("input", { type: "checkbox", "aria-label": `Choose ${entry.name}`, checked: chosen.has(entry.key) });
    box.addEventListener("change", () => {
      chosen[box.checked ? "add" : "delete"](entry.key);
      onChoice(chosen.size);
    });
    const cells = COLUMNS.map((column) => el("td", { class: align(column) }, (column.format ?? String)(entry[column.key])));
    const inMemory = entry.on_disk ? {} : { class: "rtcx-cache-in-memory", title: "Only in this kernel's memory" };
    return el("tr", inMemory, el("td", {}, box), ...cells);
  }

  function draw() {
    const { key, isText } = COLUMNS.find((column) => column.key === listing.sort);
    const wanted = listing.filter.trim().toLowerCase();
    const compare = isText ? (a, b) => a[key].localeCompare(b[key]) : (a, b) => a[key] - b[key];
    const rows = entries.filter((entry) => entry.name.toLowerCase().includes(wanted));
    rows.sort((a, b) => (listing.descending ? compare(b, a) : compare(a, b)));
    // What is out of sight must not be evicted.
    const listed = new Set(rows.map((entry) => entry.key));
    for (const one of chosen) if (!listed.has(one)) chosen.delete(one);
    onChoice(chosen.size);

    const direction = listing.descending ? "descending" : "ascending";
    headings.forEach((heading, i) => heading.setAttribute("aria-sort", COLUMNS[i].key === key ? direction : "none"));
    body.replaceChildren(...rows.slice(0, limit).map(row));
    more.hidden = rows.length <= limit;
    more.textContent = `Show more of the ${rows.length.toLocaleString("en")}`;
    empty.hidden = rows.length > 0;
    empty.textContent = entries.length ? "No entry has that name." : "The cache is empty.";
  }

  return {
    element: el("div", { class: "rtcx-cache-entries" }, table, empty, more),
    chosen: () => [...chosen],
    list: (how) => draw((listing = how)),
    show: (all) => draw((entries = all)),
  };
}
