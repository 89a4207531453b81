import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { CodeCellModel } from "@jupyterlab/cells";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker } from "@jupyterlab/notebook";

import { watchMessages } from "./cell-messages";
import { languageSwitch } from "./language-switch";
import { trackMessages } from "./squiggles";
import { leaveCompletionToKernel } from "./word-completion";

export const editorPlugin: JupyterFrontEndPlugin<void> = {
  id: "rtcx-lab:editor",
  description: "CUDA colours, comments and squiggles in the magic cells.",
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  optional: [INotebookTracker],
  activate(_, extensions: IEditorExtensionRegistry, notebooks: INotebookTracker | null) {
    leaveCompletionToKernel();
    extensions.addExtension({
      name: "rtcx-lab:magic-cells",
      factory: ({ model }) =>
        model instanceof CodeCellModel
          ? EditorExtensionRegistry.createImmutableExtension([
              trackMessages(model),
              languageSwitch(model.sharedModel.getSource()),
            ])
          : null,
    });
    notebooks?.forEach(watchMessages);
    notebooks?.widgetAdded.connect((_, notebook) => watchMessages(notebook));
  },
};
