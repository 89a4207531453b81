/** Finds which messages are about which cell. They are read from the outputs, so they are saved with the notebook. */

import { type ICellModel, type ICodeCellModel, isCodeCellModel } from "@jupyterlab/cells";
import type { INotebookModel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { type Message, messagesIn } from "../outputs/bundle";
import { soon } from "../soon";

const MAX_MESSAGES_IN_A_CELL = 500;

class CellMessages {
  list: readonly Message[] = [];
  readonly changed = new Signal<this, void>(this);

  set(list: readonly Message[]): void {
    if (JSON.stringify(list) === JSON.stringify(this.list)) return;
    this.list = list;
    this.changed.emit();
  }
}

const byCell = new WeakMap<ICellModel, CellMessages>();
const watched = new WeakSet<INotebookModel | ICellModel>();

export function messagesAbout(cell: ICellModel): CellMessages {
  const messages = byCell.get(cell) ?? new CellMessages();
  byCell.set(cell, messages);
  return messages;
}

export function watchMessages(notebook: INotebookModel): void {
  if (watched.has(notebook)) return;
  watched.add(notebook);
  const update = soon(() => {
    if (notebook.isDisposed) return;
    const cells = [...notebook.cells].filter(isCodeCellModel);
    for (const cell of cells.filter((cell) => !watched.has(cell))) {
      watched.add(cell);
      cell.outputs.changed.connect(update);
      cell.stateChanged.connect(update);
    }
    distribute(cells);
  });
  notebook.cells.changed.connect(update);
  update();
}

function distribute(cells: ICodeCellModel[]): void {
  const byId = new Map(cells.map((cell) => [cell.id, cell]));
  const found = new Map(cells.map((cell) => [cell, new Map<string, Message>()]));
  for (const cell of cells) {
    for (let index = 0; index < cell.outputs.length; index++) {
      for (const message of messagesIn(cell.outputs.get(index))) {
        const subject = message.cell ? byId.get(message.cell) : cell;
        // What an output says of another cell is out of date once that cell has run again.
        if (!subject || (subject.executionCount ?? 0) > (cell.executionCount ?? Infinity)) continue;
        found.get(subject)?.set(`${message.line}:${message.column}:${message.message}`, message);
      }
    }
  }
  for (const [cell, messages] of found)
    messagesAbout(cell).set([...messages.values()].slice(0, MAX_MESSAGES_IN_A_CELL));
}
