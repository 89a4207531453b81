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
  const { frames, places } = listing;
  let files = listing.files;
  const used = new Map();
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
  const keys = chains.map(String);
  const hues = huesOf(chains);

  const name = (frame) => placeName(files[frames[frame][0]], frames[frame][1]);

  return {
    rows,
    /** The source row to open on: where the kernel starts. */
    start: chains.find((chain) => chain.length)?.at(-1) ?? 0,
    hueOfRow: (row) => hues.get(row),
    hueOfPlace: (place) => hues.get(chains[place][0]),
    /** A line stands for its own code, and for all that was inlined into it. */
    focusOnRow: (row) => ({ rows: hues.has(row) ? [row] : [], places: chains.map((chain) => chain.includes(row)) }),
    focusOnPlace: (place) => ({ rows: chains[place], places: keys.map((key) => key !== "" && key === keys[place]) }),
    /** Of CUDA's own headers, only the innermost frame is named. */
    describe: (place) =>
      places[place]
        .filter((frame, depth) => depth === 0 || !files[frames[frame][0]].toolkit)
        .map(name)
        .join(", inlined at "),
  };
}
