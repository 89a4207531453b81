import { busyBar } from "./busy.js";
import { el, root } from "./dom.js";
import { fieldList } from "./assembler-fields.js";
import { resultView } from "./assembler-result.js";
import { refreshWhenOutdated } from "./refresh.js";
import { withSignal } from "./mounting.js";

const SHAPE_LABELS = { grid: "grid", block: "block", shared: "shared bytes" };

function linkFields(form) {
  const kernels = form.kernels.map(([value, text]) => ({ value, text }));
  const needs = form.needs.map((need) => ({
    ...need,
    title: `Needed by ${need.by}`,
    options: need.providers.map((value) => ({ value, text: value })),
    placeholder: "no fragment provides it",
  }));
  return [{ key: "kernel", label: "kernel", isWord: true, value: form.kernel, options: kernels }, ...needs];
}

function launchFields(form) {
  const option = ({ name, about, fits }) => ({ value: name, text: `${name}  ·  ${about}`, disabled: !fits });
  const given = form.arguments.map((argument) => ({
    ...argument,
    options: argument.arrays && [...argument.arrays.map(option), { value: "None", text: "None (a null pointer)" }],
    placeholder: argument.arrays ? "choose an array" : "a number or an expression",
  }));
  const shape = Object.entries(SHAPE_LABELS).map(([key, label]) => ({ key, label, isWord: true, value: form.shape[key] }));
  return [...given, ...shape];
}

function codeBlock(what) {
  const code = el("pre", { class: "rtcx-mono", tabindex: 0 });
  const button = el("button", { "aria-label": `Copy the ${what}` }, "Copy");
  button.addEventListener("click", async () => {
    // With no clipboard, as over plain HTTP, the text is left selected.
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  return { code, element: el("div", { class: "rtcx-assembler-code" }, code, button) };
}

function render({ model, el: output, signal }) {
  const choose = (key, value) => model.send({ do: "choose", key, value });
  const [linking, launching] = [fieldList(choose), fieldList(choose)];
  const [linkCode, launchCode] = [codeBlock("link cell"), codeBlock("launch line")];
  const guarded = el("input", { type: "checkbox", onchange: () => choose("guarded", guarded.checked) });
  const guard = el("label", { title: "A bad address or an endless loop leaves the notebook working" }, guarded, "guarded");
  const button = (action, text, style) => el("button", { class: style, onclick: () => model.send({ do: action }) }, text);
  const step = (title, fields, code, ...actions) =>
    el("section", {}, el("b", {}, title), fields.element, el("div", { class: "rtcx-assembler-actions" }, ...actions), code.element);
  const steps = el(
    "div",
    { class: "rtcx-assembler-steps" },
    step("1  Link", linking, linkCode, button("link", "Link")),
    step("2  Launch", launching, launchCode, guard, button("launch", "Launch", "rtcx-assembler-go")),
  );
  const empty = el("div", { class: "rtcx-muted" });
  const linked = el("div", { class: "rtcx-assembler-linked", role: "status" });
  const result = el("div", { class: "rtcx-assembler-result", role: "status" });
  const widget = root("rtcx-assembler", empty, steps, busyBar(model, signal), linked, result);
  output.append(widget);

  const draw = {
    linked: (html) => (linked.innerHTML = html), // made by the kernel, with all text escaped
    result: (value) => result.replaceChildren(...resultView(value)),
    form(form) {
      empty.textContent = form.empty ?? "";
      empty.hidden = !form.empty;
      steps.hidden = !form.kernels;
      if (!form.kernels) return;
      linking.show(linkFields(form));
      launching.show(launchFields(form));
      guarded.checked = form.guarded;
      [linkCode.code.textContent, launchCode.code.textContent] = form.code;
    },
  };
  for (const [name, drawOne] of Object.entries(draw)) {
    model.on(`change:${name}`, () => drawOne(model.get(name)));
    drawOne(model.get(name));
  }
  refreshWhenOutdated(model, widget, signal);
}

export default { render: withSignal(render) };
