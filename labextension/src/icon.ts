import { LabIcon } from "@jupyterlab/ui-components";

import svgstr from "../style/chip.svg";

export const chipIcon = new LabIcon({ name: "rtcx-lab:chip", svgstr });
