import { commandsPlugin } from "./commands";
import { editorPlugin } from "./editor/plugin";
import { outputsPlugin } from "./outputs/plugin";
import { panelPlugin } from "./panel/plugin";
import { tutorialsPlugin } from "./tutorials";

export default [editorPlugin, outputsPlugin, commandsPlugin, panelPlugin, tutorialsPlugin];
