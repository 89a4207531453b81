import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { type ConsolePanel, IConsoleTracker } from "@jupyterlab/console";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";

import { VIEW_TYPE } from "./bundle";
import { LiveWidgets } from "./live-widgets";
import { followStoredOutputs } from "./stored-outputs";
import { ViewRenderer } from "./view-renderer";

// The lowest rank wins, and ipywidgets has -10.
const RANK = -20;

export const outputsPlugin: JupyterFrontEndPlugin<void> = {
  id: "rtcx-lab:outputs",
  description: "Keeps an output's saved HTML up to date, and shows it while its widget is not alive.",
  autoStart: true,
  requires: [IRenderMimeRegistry, INotebookTracker],
  optional: [IConsoleTracker],
  activate(_, rendermime: IRenderMimeRegistry, notebooks: INotebookTracker, consoles: IConsoleTracker | null) {
    const live = new LiveWidgets();
    const factory = { safe: true, mimeTypes: [VIEW_TYPE] };
    rendermime.addFactory({ ...factory, createRenderer: (options) => new ViewRenderer(options, live) }, RANK);

    const addNotebook = (panel: NotebookPanel) => {
      live.addHost(panel, panel.sessionContext, panel.content.rendermime);
      followStoredOutputs(panel);
    };
    notebooks.forEach(addNotebook);
    notebooks.widgetAdded.connect((_, panel) => addNotebook(panel));
    const addConsole = (panel: ConsolePanel) => live.addHost(panel, panel.sessionContext, panel.console.rendermime);
    consoles?.forEach(addConsole);
    consoles?.widgetAdded.connect((_, panel) => addConsole(panel));
  },
};
