import { busyBar } from "./busy.js";
import { el, onPress, root } from "./dom.js";
import { pendingChoices } from "./assembler-choices.js";
import { codeBlock } from "./assembler-code.js";
import { fieldList } from "./assembler-fields.js";
import { resultView } from "./assembler-result.js";
import { refreshWhenOutdated } from "./refresh.js";
import { withSignal } from "./mounting.js";

function render({ model, el: output, signal }) {
  const choices = pendingChoices(model, drawCode);
  const [linking, launching] = [fieldList(choices), fieldList(choices)];
  const codes = [codeBlock("link cell", choices), codeBlock("launch line", choices)];
  const guarded = el("input", { type: "checkbox" });
  const guardedValue = () => (guarded.checked ? "on" : "");
  guarded.addEventListener("change", () => {
    choices.edit("guarded", guardedValue());
    choices.send();
  });
  const guard = el("label", { title: "A bad address or an endless loop leaves the notebook working" }, guarded, "guarded");

  const link = el("button", {}, "Link");
  link.addEventListener("click", () => {
    choices.send();
    model.send({ do: "link" });
  });
  const launch = el("button", { class: "rtcx-assembler-go" }, "Launch");
  // A quick launch is over before the second half of a double click.
  onPress(launch, () => {
    choices.send();
    const shown = { ...linking.values(), ...launching.values(), guarded: guardedValue() };
    model.send({ do: "launch", turn: model.get("turn"), shown });
    drawLaunching(true);
  });

  const step = (title, fields, code, ...actions) =>
    el("section", {}, el("b", {}, title), fields.element, el("div", { class: "rtcx-assembler-actions" }, ...actions), code.element);
  const steps = el(
    "div",
    { class: "rtcx-assembler-steps" },
    step("1  Link", linking, codes[0], link),
    step("2  Launch", launching, codes[1], guard, launch),
  );
  const empty = el("div", { class: "rtcx-muted" });
  const linked = el("div", { class: "rtcx-assembler-linked", role: "status" });
  const result = el("div", { class: "rtcx-assembler-result", role: "status" });
  const widget = root("rtcx-assembler", empty, steps, busyBar(model, signal), result, linked);
  output.append(widget);

  function drawCode() {
    codes.forEach((code, i) => code.show(model.get("form").code[i]));
    // The fields on show are still those of the kernel before.
    launch.disabled = choices.unanswered("kernel") !== undefined;
  }

  function drawLaunching(isLaunching) {
    launch.textContent = isLaunching ? "Launching…" : "Launch";
    result.setAttribute("aria-busy", isLaunching);
  }

  const draw = {
    linked: (html) => (linked.innerHTML = html), // made by the kernel, with all text escaped
    result: (value) => result.replaceChildren(...resultView(value)),
    turn: () => drawLaunching(false),
    form(form) {
      empty.textContent = form.empty ?? "";
      empty.hidden = !form.empty;
      steps.hidden = !form.link;
      if (!form.link) return;
      choices.answered(form.answered);
      linking.show(form.link);
      launching.show(form.launch);
      guarded.checked = Boolean(choices.unanswered("guarded") ?? form.guarded);
      drawCode();
    },
  };
  for (const [name, drawOne] of Object.entries(draw)) {
    model.on(`change:${name}`, () => drawOne(model.get(name)));
    drawOne(model.get(name));
  }
  refreshWhenOutdated(model, widget, signal);
}

export default { render: withSignal(render) };
