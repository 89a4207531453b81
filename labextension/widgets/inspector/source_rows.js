// Lays several files out as one list of rows.

/**
 * `files` are the kernel's records, and `used` has the lines that matter of each. A file with no text shows only those.
 * A row is {file, line, text}, with a line of 0 for a heading. `rowOf(fileIndex, line)` finds one.
 */
export function sourceRows(files, used, sources) {
  const rows = [];
  const found = new Map();
  for (const [index, lines] of used) {
    const file = files[index];
    const text = sources.files[file.source]?.lines;
    rows.push({ file, line: 0, text: ` ${file.name}${text ? "" : " (no source)"}` });
    // `#line` can name lines that the file does not have.
    const beyond = [...lines].filter((line) => line > (text?.length ?? 0)).sort((a, b) => a - b);
    for (const line of [...(text ?? []).map((_, row) => row + 1), ...beyond]) {
      found.set(`${index}:${line}`, rows.length);
      rows.push({ file, line, text: text?.[line - 1] ?? "" });
    }
  }
  return { rows, rowOf: (index, line) => found.get(`${index}:${line}`) };
}

/** As the cell's editor counts. */
const shownLine = (file, line) => line + file.above;

export const gutter = ({ file, line }) => (line ? String(shownLine(file, line)) : "");

export const placeName = (file, line) => (line ? `${file.name}:${shownLine(file, line)}` : file.name);
