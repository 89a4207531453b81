import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { IStateDB } from "@jupyterlab/statedb";

import { CATEGORY } from "../commands";
import { chipIcon } from "../icon";
import { SidePanel } from "./side-panel";

const PANEL_ID = "rtcx-lab-panel";
const SHOW_PANEL = "rtcx-lab:show-panel";
const SECTIONS_KEY = "rtcx-lab:sections";

async function rememberSections(panel: SidePanel, state: IStateDB): Promise<void> {
  const openness = () => Object.fromEntries(panel.sections.map(({ name, isOpen }) => [name, isOpen]));
  const stored = (await state.fetch(SECTIONS_KEY)) as Record<string, unknown> | undefined;
  for (const section of panel.sections) {
    section.isOpen = Boolean(stored?.[section.name] ?? section.isOpen);
    section.toggled.connect(() => void state.save(SECTIONS_KEY, openness()));
  }
  panel.draw();
}

export const panelPlugin: JupyterFrontEndPlugin<void> = {
  id: "rtcx-lab:panel",
  description: "A side panel with the active notebook's fragments, libraries, kernels, cache and inspector.",
  autoStart: true,
  requires: [INotebookTracker, IRenderMimeRegistry],
  optional: [ILayoutRestorer, IStateDB, ICommandPalette],
  activate(
    { commands, shell, serviceManager },
    notebooks: INotebookTracker,
    rendermime: IRenderMimeRegistry,
    restorer: ILayoutRestorer | null,
    state: IStateDB | null,
    palette: ICommandPalette | null,
  ) {
    const panel = new SidePanel(rendermime, {
      execute: (command) => void commands.execute(command),
      activate: (notebook) => shell.activateById(notebook.id),
    });
    panel.id = PANEL_ID;
    panel.title.icon = chipIcon;
    panel.title.caption = "CUDA Panel";
    panel.node.setAttribute("role", "region");
    panel.node.setAttribute("aria-label", panel.title.caption);
    shell.add(panel, "right", { rank: 50, type: "rtcx-lab" });
    restorer?.add(panel, PANEL_ID);
    if (state) rememberSections(panel, state).catch(console.error);

    panel.follow(notebooks.currentWidget);
    notebooks.currentChanged.connect((_, notebook) => panel.follow(notebook));
    serviceManager.contents.fileChanged.connect(
      (_, { newValue }) => newValue?.type !== "notebook" && panel.checkFiles(),
    );

    commands.addCommand(SHOW_PANEL, { label: "Show the CUDA Panel", execute: () => shell.activateById(PANEL_ID) });
    palette?.addItem({ command: SHOW_PANEL, category: CATEGORY });
  },
};
