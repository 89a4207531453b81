// Ties the rows of the three panes to each other. A place is a chain of inlined calls, the innermost first.
import { placeName, sourceRows } from "./source_rows.js";

// Neighbours are far apart on the wheel, and none is the red of an error.
const HUES = [215, 30, 150, 320, 185, 95, 52, 265];

/** A hue for each source row that has code. Where it can, inlined code differs from the line that calls it. */
function huesOf(chains) {
  const kin = new Map(chains.flat().map((row) => [row, new Set()]));
  for (const chain of chains)
    chain.slice(1).forEach((row, depth) => kin.get(Math.max(row, chain[depth])).add(Math.min(row, chain[depth])));
  const hues = new Map();
  let turn = 0;
  for (const row of [...kin.keys()].sort((a, b) => a - b)) {
    const taken = new Set([...kin.get(row)].map((other) => hues.get(other)));
    for (let tries = 0; tries < HUES.length && taken.has(HUES[turn % HUES.length]); tries++) turn++;
    hues.set(row, HUES[turn++ % HUES.length]);
  }
  return hues;
}

export function lineMap(listing, sources) {
  const { frames, places, shared = {}, candidates = [] } = listing;
  let files = listing.files;
  const used = new Map();
  /** Code that is in doubt, or in a called routine, belongs to several places. */
  const candidatesOf = (place) => (shared[place] ? candidates[shared[place][0]] : [place]);
  const isCalled = (place) => Boolean(shared[place]?.[1]);
  // The outermost frames come first, so the kernel's own file does.
  for (const [file, line] of places.flatMap((place) => [...place].reverse()).map((frame) => frames[frame])) {
    if (!files[file].toolkit) used.set(file, (used.get(file) ?? new Set()).add(line));
  }
  if (!used.size) {
    files = [...files, ...sources.files];
    sources.files.forEach((_, index) => used.set(listing.files.length + index, new Set()));
  }
  const { rows, rowOf } = sourceRows(files, used, sources);
  const chains = places.map((place) =>
    place.map((frame) => rowOf(...frames[frame])).filter((row) => row !== undefined),
  );
  const keys = chains.map((chain, place) => (shared[place] ? `shared ${shared[place]}` : String(chain)));
  const hues = huesOf(chains);

  const name = (frame) => placeName(files[frames[frame][0]], frames[frame][1]);

  const isUsers = (frame) => !files[frames[frame][0]].toolkit;
  const inlined = (names) => names.join(", inlined at ");

  /** How a place's code counts for a source row: "own", "called", "doubtful", or null for not at all. */
  function share(place, row) {
    const has = candidatesOf(place).map((other) => chains[other].includes(row));
    if (!has.includes(true)) return null;
    return isCalled(place) ? "called" : has.includes(false) ? "doubtful" : "own";
  }

  /** Of CUDA's own headers, only the innermost frame is named. */
  function describe(place) {
    if (!shared[place]) return inlined(places[place].filter((frame, depth) => !depth || isUsers(frame)).map(name));
    const options = candidatesOf(place).map((other) => places[other]);
    const distinct = (depth) => [...new Set(options.flatMap((option) => option.slice(depth, depth + 1)))].map(name);
    if (isCalled(place)) return `In a routine called from ${distinct(0).join(", ")}`;
    let depth = 0;
    while (depth < options[0].length && options.every((option) => option[depth] === options[0][depth])) depth++;
    const certain = [...places[place].slice(0, 1).filter((frame) => !isUsers(frame)), ...options[0].slice(0, depth)];
    return inlined([...certain.map(name), distinct(depth).join(" or ")].filter(Boolean));
  }

  return {
    rows,
    /** The source row to open on: where the kernel starts. */
    start: chains.find((chain) => chain.length)?.at(-1) ?? 0,
    huesOfRow: (row) => (hues.has(row) ? [hues.get(row)] : []),
    huesOfPlace: (place) => candidatesOf(place).flatMap((other) => hues.get(chains[other][0]) ?? []),
    /** A line stands for its own code, and for all that was inlined into it or that it calls. */
    focusOnRow: (row) => ({ rows: hues.has(row) ? [row] : [], places: places.map((_, place) => share(place, row)) }),
    focusOnPlace: (place) => ({
      rows: candidatesOf(place).flatMap((other) => chains[other]),
      places: keys.map((key) => key !== "" && key === keys[place]),
    }),
    describe,
  };
}
