/** The launcher's card. The server copies the tutorials, so it needs no notebook and no kernel. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, showErrorMessage } from "@jupyterlab/apputils";
import { URLExt } from "@jupyterlab/coreutils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";
import { ServerConnection } from "@jupyterlab/services";

import { CATEGORY } from "./commands";
import { chipIcon } from "./icon";

const OPEN_TUTORIALS = "rtcx-lab:open-tutorials";
const NO_SERVER_PART =
  "The Jupyter server has not loaded rtcx-lab. If you installed it while the server ran, start the server again.";

/** Gives the path of the first notebook. */
async function copyTutorials(folder: string, settings: ServerConnection.ISettings): Promise<string> {
  const url = URLExt.join(settings.baseUrl, "rtcx-lab", "tutorials");
  const response = await ServerConnection.makeRequest(
    url,
    { method: "POST", body: JSON.stringify({ folder }) },
    settings,
  );
  const reply = (await response.json().catch(() => ({}))) as { path?: string; message?: string };
  if (response.ok && reply.path) return reply.path;
  throw new Error(response.status === 404 ? NO_SERVER_PART : (reply.message ?? response.statusText));
}

export const tutorialsPlugin: JupyterFrontEndPlugin<void> = {
  id: "rtcx-lab:tutorials",
  description: "A launcher card that copies the tutorials to a new folder in the current one.",
  autoStart: true,
  optional: [ILauncher, IDefaultFileBrowser, ICommandPalette],
  activate(app, launcher: ILauncher | null, files: IDefaultFileBrowser | null, palette: ICommandPalette | null) {
    app.commands.addCommand(OPEN_TUTORIALS, {
      label: ({ isPalette }) => (isPalette ? "Open the CUDA Tutorials" : "CUDA Tutorials"),
      caption: "Copy rtcx-lab's tutorials to rtcx-tutorials in this folder, and open the first",
      icon: ({ isPalette }) => (isPalette ? undefined : chipIcon),
      async execute({ cwd }): Promise<unknown> {
        const folder = typeof cwd === "string" ? cwd : (files?.model.path ?? "");
        try {
          const path = await copyTutorials(folder, app.serviceManager.serverSettings);
          void files?.model.refresh();
          return await app.commands.execute("docmanager:open", { path });
        } catch (error) {
          await showErrorMessage("The tutorials were not opened", error as Error);
        }
      },
    });
    launcher?.add({ command: OPEN_TUTORIALS, category: "Other", rank: 10 });
    palette?.addItem({ command: OPEN_TUTORIALS, category: CATEGORY, args: { isPalette: true } });
  },
};
