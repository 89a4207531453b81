/** Reads the bundle that every rtcx-lab output is. It may come from any file, so nothing in it is taken on trust. */

import type { IRenderMime } from "@jupyterlab/rendermime";

export const VIEW_TYPE = "application/vnd.rtcx-lab.view+json";
export const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";
const VERSION = 1;

type Output = Pick<IRenderMime.IMimeModel, "data">;

export interface Message {
  severity: "error" | "warning" | "note";
  message: string;
  /** Lines and columns count from 1, as in the cell's editor. */
  line: number;
  column: number | null;
  /** The line's text when it was compiled. */
  text: string;
  /** The id of the cell that it is about, or null for the output's own. */
  cell: string | null;
  /** That of the other cell's text when it was compiled. */
  checksum: number | null;
}

function fields(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

function isPosition(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 1;
}

function knownView(output: Output): Record<string, unknown> | null {
  const view = fields(output.data[VIEW_TYPE]);
  return view.version === VERSION ? view : null;
}

export function messagesIn(output: Output): Message[] {
  const listed = knownView(output)?.diagnostics;
  return (Array.isArray(listed) ? listed : [])
    .map(fields)
    .flatMap(({ severity, message, line, column, text, cell, checksum }) => {
      if (severity !== "error" && severity !== "warning" && severity !== "note") return [];
      if (typeof message !== "string" || typeof text !== "string" || !isPosition(line)) return [];
      const place = { line, column: isPosition(column) ? column : null, cell: typeof cell === "string" ? cell : null };
      return [{ severity, message, text, ...place, checksum: typeof checksum === "number" ? checksum : null }];
    });
}

export function widgetIdIn(output: Output): string | null {
  const id = knownView(output) && fields(output.data[WIDGET_TYPE]).model_id;
  return typeof id === "string" && id ? id : null;
}

/** A notebook file may hold a text as a list of lines. */
export function textIn(output: Output, mimeType: string): string {
  const value = output.data[mimeType];
  return Array.isArray(value) ? value.join("") : typeof value === "string" ? value : "";
}
