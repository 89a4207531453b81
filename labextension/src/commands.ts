/** Commands that insert cells. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker, type Notebook, type NotebookPanel } from "@jupyterlab/notebook";

import { definedNames, LOAD_LINE, loadsExtension } from "./magics";

export const CATEGORY = "rtcx-lab";
export const INSERT_FRAGMENT = "rtcx-lab:insert-fragment";
export const INSERT_LINK = "rtcx-lab:insert-link";
export const LOAD = "rtcx-lab:load";

function sources(notebook: Notebook): string[] {
  return notebook.widgets.map(({ model }) => (model.type === "code" ? model.sharedModel.getSource() : ""));
}

/** The first number that gives every stem a name that the notebook does not use. */
function freeNumber(notebook: Notebook, ...stems: string[]): number {
  const words = new Set(sources(notebook).join("\n").match(/\w+/g));
  let number = 1;
  while (stems.some((stem) => words.has(`${stem}${number}`))) number++;
  return number;
}

function fragmentCell(notebook: Notebook): string {
  const number = freeNumber(notebook, "fragment", "kernel");
  return [
    `%%cuda_fragment fragment${number}`,
    `__global__ void kernel${number}(float* x, int n) {`,
    "  int i = blockIdx.x * blockDim.x + threadIdx.x;",
    "  if (i < n) x[i] *= 2;",
    "}",
  ].join("\n");
}

function linkCell(notebook: Notebook): string {
  const above = sources(notebook).slice(0, notebook.activeCellIndex + 1);
  const inputs = new Set(above.flatMap((source) => definedNames(source, "cuda_fragment")));
  const lines = inputs.size ? [...inputs] : ["# List the fragments and files to link."];
  return [`%%link library${freeNumber(notebook, "library")}`, ...lines].join("\n");
}

/** Gives the index of the cell that loads rtcx-lab, which goes on top if there is none. */
function ensureLoadCell(notebook: Notebook): number {
  const index = sources(notebook).findIndex(loadsExtension);
  if (index < 0) notebook.model?.sharedModel.insertCell(0, { cell_type: "code", source: LOAD_LINE });
  return Math.max(index, 0);
}

/** Fills the active cell if it is empty, or else a new one below it. The name is left selected, to type over. */
async function insert(panel: NotebookPanel, source: string): Promise<void> {
  const notebook = panel.content;
  let cell = notebook.activeCell;
  if (cell?.model.type === "code" && !cell.model.sharedModel.getSource().trim()) {
    cell.model.sharedModel.setSource(source);
  } else {
    const index = notebook.activeCellIndex + 1;
    notebook.model?.sharedModel.insertCell(index, { cell_type: "code", source });
    cell = notebook.widgets[index];
  }
  ensureLoadCell(notebook);
  await goToCell(panel, notebook.widgets.indexOf(cell));
  await cell.ready;
  notebook.mode = "edit";
  cell.editor?.focus();
  const [start, end] = [source.indexOf(" ") + 1, source.indexOf("\n")];
  cell.editor?.setSelection({ start: { line: 0, column: start }, end: { line: 0, column: end } });
}

export async function goToCell(panel: NotebookPanel, index: number): Promise<void> {
  const notebook = panel.content;
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  notebook.activate();
  // Lab rejects a scroll that another one overtakes.
  await notebook.scrollToItem(index, "smart").catch(() => undefined);
}

export const commandsPlugin: JupyterFrontEndPlugin<void> = {
  id: "rtcx-lab:commands",
  description: "Commands that insert fragment and link cells.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate({ commands, shell }, notebooks: INotebookTracker, palette: ICommandPalette | null) {
    const add = (command: string, label: string, action: (panel: NotebookPanel) => Promise<unknown>) => {
      commands.addCommand(command, {
        label,
        isEnabled: () => notebooks.currentWidget?.model?.readOnly === false,
        execute: () => {
          const panel = notebooks.currentWidget;
          if (!panel) return;
          shell.activateById(panel.id);
          return action(panel);
        },
      });
      palette?.addItem({ command, category: CATEGORY });
    };
    add(INSERT_FRAGMENT, "Insert CUDA Fragment Cell", (panel) => insert(panel, fragmentCell(panel.content)));
    add(INSERT_LINK, "Insert CUDA Link Cell", (panel) => insert(panel, linkCell(panel.content)));
    add(LOAD, "Load rtcx-lab in This Notebook", async (panel) => {
      await goToCell(panel, ensureLoadCell(panel.content));
      await commands.execute("notebook:run-cell");
    });
  },
};
