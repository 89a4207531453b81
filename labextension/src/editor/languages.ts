/** How the magic cells are coloured, indented and commented. */

import { StreamLanguage, type StringStream } from "@codemirror/language";
import { cpp } from "@codemirror/legacy-modes/mode/clike";

const QUALIFIER = new RegExp(
  "^__(global|device|host|shared|constant|managed|restrict|forceinline|noinline|inline_hint|align|" +
    "launch_bounds|maxnreg|grid_constant|cluster_dims)__$",
);
const BUILT_IN_VARIABLE = /^(threadIdx|blockIdx|blockDim|gridDim|warpSize)$/;
const TYPE = /^(dim3|half2?|(u?(char|short|int|long|longlong)|float|double)[1-4]|cuda(Texture|Surface)Object_t)$/;
const ATOMIC = /^atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_block|_system)?$/;
const NAME_STYLES = new Set(["variable", "builtin", "def"]);

function skipMagicLine(stream: StringStream): boolean {
  return stream.sol() && Boolean(stream.match(/^\s*%%[a-z].*/));
}

function cudaStyle(word: string): string | null {
  if (QUALIFIER.test(word)) return "keyword";
  if (BUILT_IN_VARIABLE.test(word)) return "variableName.special";
  return TYPE.test(word) || ATOMIC.test(word) ? "builtin" : null;
}

// This builds on the line-by-line C++ mode, because the Lezer grammar for C++ loses its way at `__global__`.
export const cudaLanguage = StreamLanguage.define({
  ...cpp,
  name: "cuda",
  token(stream, state) {
    if (skipMagicLine(stream)) return "meta";
    const style = cpp.token(stream, state);
    if (style === "type") return "builtin"; // Lab's themes have no colour for types
    return (NAME_STYLES.has(style ?? "") && cudaStyle(stream.current())) || style;
  },
});

export const linkListLanguage = StreamLanguage.define({
  name: "link",
  token(stream) {
    if (skipMagicLine(stream)) return "meta";
    if (stream.match(/^#.*/)) return "comment";
    if (stream.match(/^("[^"]*"|'[^']*')/)) return "string";
    if (!stream.match(/^[^\s,;#]+/)) stream.next();
    return null;
  },
  languageData: { commentTokens: { line: "#" } },
});
