import { busyBar } from "./busy.js";
import { el, root } from "./dom.js";
import { refreshWhenOutdated } from "./refresh.js";
import { renderChild, withSignal } from "./mounting.js";

function render({ model, el: output, signal }) {
  const facts = el("div", { class: "rtcx-card-facts" });
  const toggle = el("button", { class: "rtcx-card-toggle", onclick: () => model.send({ do: "toggle" }) });
  const problem = el("pre", { class: "rtcx-card-problem rtcx-mono", role: "alert" });
  const inside = el("div", { class: "rtcx-card-inside" });
  const about = "This cell has changed since it was run. A launch runs the earlier text.";
  const edited = el("span", { class: "rtcx-card-edited", title: about }, "edited");
  const top = el("div", { class: "rtcx-card-top" }, toggle, edited, facts);
  output.append(root("rtcx-card", top, busyBar(model, signal), problem, inside));

  const draw = () => {
    facts.innerHTML = model.get("html"); // made by the kernel, with all text escaped
    toggle.hidden = !model.get("can_open") && !model.get("inspector");
    problem.textContent = model.get("problem");
    problem.hidden = !model.get("problem");
  };

  let shown = new AbortController();
  const drawInspector = async () => {
    shown.abort();
    const mine = (shown = new AbortController());
    const reference = model.get("inspector");
    toggle.textContent = reference ? "Close" : "Inspect";
    toggle.setAttribute("aria-expanded", String(Boolean(reference)));
    const place = el("div");
    inside.replaceChildren(...(reference ? [place] : []));
    if (!reference) return;
    await renderChild(model, reference, place, mine.signal);
  };

  for (const name of ["html", "can_open", "problem", "inspector"]) model.on(`change:${name}`, draw);
  model.on("change:inspector", drawInspector);
  signal.addEventListener("abort", () => shown.abort());
  refreshWhenOutdated(model, facts, signal);
  draw();
  drawInspector();
}

export default { render: withSignal(render) };
