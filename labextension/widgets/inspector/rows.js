// A list of which only the visible rows exist.
import { el } from "../dom.js";
import { onResize } from "./parts.js";

export const ROW_HEIGHT = 19;
const SPARE_ROWS = 4;

/**
 * `draw(index)` makes a row, and `restyle(node, index)` updates what changes while it exists.
 * `onHover` gets -1 when the pointer leaves. `onPick(index, again)` follows a click or a key.
 */
export function virtualRows({ label, draw, signal, restyle = () => {}, onHover = () => {}, onPick = () => {} }) {
  const id = `rtcx-rows-${Math.random().toString(36).slice(2)}`;
  const sheet = el("div", { class: "rtcx-i-sheet" });
  const node = el("div", { class: "rtcx-i-rows", role: "listbox", tabindex: 0, "aria-label": label }, sheet);
  const drawn = new Map();
  // Reading it from the node would force a layout.
  let height = 0;
  let total = 0;
  let cursor = -1;
  let hovered = -1;
  let owed = null;
  // Rows that slide under a resting pointer, after a key or a search, are not being pointed at.
  let isPointing = false;

  const firstVisible = () => Math.ceil(node.scrollTop / ROW_HEIGHT);
  const pageSize = () => Math.floor(height / ROW_HEIGHT);

  function style(row, index) {
    if (row.ariaSelected !== String(index === cursor)) row.ariaSelected = index === cursor;
    restyle(row, index);
  }

  function update() {
    const first = Math.max(0, firstVisible() - SPARE_ROWS);
    const end = Math.min(total, first + pageSize() + 2 * SPARE_ROWS);
    for (const [index, row] of drawn) {
      if (index >= first && index < end) continue;
      row.remove();
      drawn.delete(index);
    }
    // Rows stay in order, so that a selection copies as it reads.
    for (let index = end - 1, next = null; index >= first; next = drawn.get(index--)) {
      if (drawn.has(index)) continue;
      const row = draw(index);
      row.classList.add("rtcx-i-row");
      row.style.top = `${index * ROW_HEIGHT}px`;
      Object.assign(row, { id: `${id}-${index}`, role: "option", ariaPosInSet: index + 1, ariaSetSize: total });
      style(row, index);
      drawn.set(index, sheet.insertBefore(row, next));
    }
  }

  /** Scrolls a row that is out of sight to `share` of the way down, or with null no further than it must. */
  function reveal(index, share = 1 / 3) {
    if (!height) return void (owed = index);
    const [top, room] = [index * ROW_HEIGHT, height - ROW_HEIGHT];
    if (top >= node.scrollTop && top <= node.scrollTop + room) return;
    const above = room * (share ?? (top < node.scrollTop ? 0 : 1));
    isPointing = false;
    node.scrollTop = top - (share === null ? above : ROW_HEIGHT * Math.floor(above / ROW_HEIGHT));
    update();
  }

  function setCursor(index) {
    cursor = index;
    if (index < 0) node.removeAttribute("aria-activedescendant");
    else node.setAttribute("aria-activedescendant", `${id}-${index}`);
    drawn.forEach(style);
  }

  function pick(index) {
    const again = index === cursor;
    setCursor(index);
    onPick(index, again);
  }

  function hover(index) {
    if (index !== hovered) onHover((hovered = index));
  }

  const indexAt = ({ target }) => Number(target.closest(".rtcx-i-row")?.ariaPosInSet ?? 0) - 1;
  node.addEventListener("scroll", update, { passive: true });
  node.addEventListener("wheel", () => (isPointing = true), { passive: true });
  node.addEventListener("mouseover", (event) => isPointing && hover(indexAt(event)));
  node.addEventListener("mousemove", (event) => {
    isPointing = true;
    hover(indexAt(event));
  });
  node.addEventListener("mouseleave", () => hover(-1));
  node.addEventListener("click", (event) => indexAt(event) >= 0 && pick(indexAt(event)));
  node.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -pageSize(), PageDown: pageSize(), Home: -total, End: total };
    const step = event.key === "Enter" ? 0 : steps[event.key];
    if (step === undefined || !total || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const wanted = cursor < 0 && Math.abs(step) <= 1 ? firstVisible() : cursor + step;
    const index = Math.max(0, Math.min(total - 1, wanted));
    if (index === cursor && step) return;
    reveal(index, null);
    pick(index);
  });
  onResize(node, signal, () => {
    height = node.clientHeight;
    if (owed !== null) reveal(owed, 0.1);
    owed = null;
    update();
  });

  function redraw() {
    isPointing = false;
    drawn.clear();
    sheet.replaceChildren();
    update();
  }

  return {
    node,
    reveal,
    redraw,
    setCursor,
    cursor: () => cursor,
    visible: () => [firstVisible(), firstVisible() + pageSize()],
    isScrollable: () => total > pageSize(),
    restyle: () => drawn.forEach(style),
    /** `characters` is the width of the longest row, where rows scroll sideways. */
    setRows(rows, characters = 0) {
      [total, cursor, hovered] = [rows, -1, -1];
      sheet.style.height = `${rows * ROW_HEIGHT}px`;
      sheet.style.width = `${characters}ch`;
      redraw();
    },
  };
}

/** A height that fits so many rows, up to the tallest that the page allows. */
export function heightFor(rows, extra = 0) {
  return `min(${(rows + 1) * ROW_HEIGHT + extra}px, var(--rtcx-tallest, 430px))`;
}
