/** Keeps each widget's stored output up to date, so that a notebook saves and exports what is on screen. */

import { isCodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { KernelMessage } from "@jupyterlab/services";
import { JSONExt, type ReadonlyPartialJSONObject } from "@lumino/coreutils";

import { linkTo } from "../kernel/kernel-link";
import { widgetIdIn } from "./bundle";

export function followStoredOutputs(notebook: NotebookPanel): void {
  linkTo(notebook); // once it is connected, the kernel sends what this page has missed
  notebook.sessionContext.iopubMessage.connect((_, message) => {
    if (KernelMessage.isUpdateDisplayDataMsg(message)) store(notebook, message.content.data);
  }, notebook);
}

function store(notebook: NotebookPanel, data: ReadonlyPartialJSONObject): void {
  const id = widgetIdIn({ data });
  if (!id) return;
  for (const cell of [...(notebook.model?.cells ?? [])].filter(isCodeCellModel)) {
    for (let index = 0; index < cell.outputs.length; index++) {
      const output = cell.outputs.get(index);
      if (widgetIdIn(output) === id && !JSONExt.deepEqual(output.data, data)) output.setData({ data });
    }
  }
}
