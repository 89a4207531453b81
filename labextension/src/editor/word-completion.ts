import { CodeMirrorEditor } from "@jupyterlab/codemirror";

import { cellMagic } from "../magics";

/**
 * Keeps Lab from adding a magic cell's own tokens to the kernel's completions.
 *
 * After `.` or a space it would add them all, the magic's line included. It has no switch for one
 * language, but it is the only user of `getTokens`.
 */
export function leaveCompletionToKernel(): void {
  const { getTokens } = CodeMirrorEditor.prototype;
  CodeMirrorEditor.prototype.getTokens = function (this: CodeMirrorEditor) {
    return cellMagic(this.model.sharedModel.getSource()) ? [] : getTokens.call(this);
  };
}
