import { el } from "./dom.js";

/** Code with a Copy button. While the code lags behind the form it is dimmed, and Copy waits for it. */
export function codeBlock(what, choices) {
  const code = el("pre", { class: "rtcx-mono", tabindex: 0 });
  const button = el("button", { "aria-label": `Copy the ${what}` }, "Copy");
  const element = el("div", { class: "rtcx-assembler-code" }, code, button);
  let isWanted = false;

  async function copy() {
    isWanted = !choices.isSettled();
    if (isWanted) {
      button.textContent = "Waiting…";
      return;
    }
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    // With no clipboard, as over plain HTTP, the text is left selected.
    if (!copied) getSelection().selectAllChildren(code);
    button.textContent = copied ? "Copied" : "Selected";
  }

  button.addEventListener("click", () => {
    choices.send();
    copy();
  });
  button.addEventListener("blur", () => isWanted || (button.textContent = "Copy"));

  function show(text) {
    if (code.textContent !== text) [code.textContent, button.textContent] = [text, "Copy"];
    element.hidden = !text;
    code.setAttribute("aria-busy", !choices.isSettled());
    if (isWanted) copy();
  }

  return { element, show };
}
