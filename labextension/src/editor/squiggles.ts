/** Draws the compiler's messages in one editor. Each stays with its line, and shows while that line is unedited. */

import { type Diagnostic, linter } from "@codemirror/lint";
import { type Extension, type Line, StateEffect, StateField, type Text, type Transaction } from "@codemirror/state";
import { ViewPlugin } from "@codemirror/view";
import type { ICellModel } from "@jupyterlab/cells";

import { el } from "../dom";
import type { Message } from "../outputs/bundle";
import { messagesAbout } from "./cell-messages";

interface Placed {
  message: Message;
  /** A position in the message's line, or null if no line is known to be it. */
  anchor: number | null;
}

const SEVERITIES = { error: "error", warning: "warning", note: "info" } as const;
const WORD = /^[\p{L}\p{N}_$]+/u;

const replaceMessages = StateEffect.define<readonly Message[]>();

const placed = StateField.define<Placed[]>({
  create: () => [],
  update(before, transaction) {
    for (const effect of transaction.effects) {
      if (effect.is(replaceMessages)) return place(effect.value, transaction.newDoc);
    }
    return transaction.docChanged && before.length ? follow(before, transaction) : before;
  },
});

/** On the line that a message names or, if the cell was edited since, on the only line that has its text. */
function place(messages: readonly Message[], doc: Text): Placed[] {
  let lines: string[] | undefined;
  return messages.map((message) => {
    if (message.line <= doc.lines && doc.line(message.line).text === message.text) {
      return { message, anchor: doc.line(message.line).from };
    }
    lines ??= [...doc.iterLines()];
    const index = lines.indexOf(message.text);
    return {
      message,
      anchor: index >= 0 && index === lines.lastIndexOf(message.text) ? doc.line(index + 1).from : null,
    };
  });
}

function follow(before: Placed[], { changes, startState, newDoc }: Transaction): Placed[] {
  let isAllNew = false;
  changes.iterChangedRanges((from, to) => (isAllNew ||= from === 0 && to === startState.doc.length));
  if (isAllNew) {
    const messages = before.map(({ message }) => message);
    return place(messages, newDoc);
  }
  return before.map(({ message, anchor }) => ({ message, anchor: anchor === null ? null : changes.mapPos(anchor, 1) }));
}

/** The word at the column, which counts characters and not UTF-16 units. With no column, the whole line. */
function range({ from, text }: Line, column: number | null): { from: number; to: number } {
  const end = text.trimEnd().length;
  if (column === null) return { from: from + end - text.trim().length, to: from + end };
  const characters = [...text.slice(0, end)];
  const index = Math.max(0, Math.min(column, characters.length) - 1);
  const start = characters.slice(0, index).join("").length;
  const marked = WORD.exec(text.slice(start))?.[0] ?? characters[index] ?? "";
  return { from: from + start, to: from + start + marked.length };
}

const drawSquiggles = linter(
  ({ state }) =>
    state.field(placed).flatMap(({ message, anchor }): Diagnostic[] => {
      const line = anchor === null ? null : state.doc.lineAt(anchor);
      if (line?.text !== message.text) return [];
      const renderMessage = () => el("div", { className: "rtcx-squiggle-message" }, message.message);
      const severity = SEVERITIES[message.severity];
      return [{ ...range(line, message.column), severity, message: message.message, renderMessage }];
    }),
  { delay: 50, needsRefresh: (update) => update.startState.field(placed) !== update.state.field(placed) },
);

/** Keeps an editor told of the messages about its cell. */
export function trackMessages(cell: ICellModel): Extension {
  const messages = messagesAbout(cell);
  return [
    drawSquiggles,
    placed.init((state) => place(messages.list, state.doc)),
    ViewPlugin.define((view) => {
      const update = () => view.dispatch({ effects: replaceMessages.of(messages.list) });
      messages.changed.connect(update);
      return { destroy: () => messages.changed.disconnect(update) };
    }),
  ];
}
