// The inspector in a notebook: questions go to the kernel.
import { busyBar } from "./busy.js";
import { inspector } from "./inspector/app.js";
import { withSignal } from "./mounting.js";

function render({ model, el, signal }) {
  const waiting = new Map();
  // Several views of one widget hear each other's answers.
  const view = Math.random().toString(36).slice(2);
  let asked = 0;
  const ask = (question) =>
    new Promise((resolve) => {
      const id = `${view}-${asked++}`;
      waiting.set(id, resolve);
      model.send({ id, question });
    });
  const app = inspector({ ask, hasKernel: true, signal, standIn: () => model.get("static") });
  const listeners = {
    "msg:custom": ({ id, answer }) => {
      waiting.get(id)?.(answer);
      waiting.delete(id);
    },
    "change:overview": () => app.open(model.get("overview")),
    "change:outdated": () => app.markOutdated(model.get("outdated")),
  };
  for (const [event, listener] of Object.entries(listeners)) {
    model.on(event, listener);
    signal.addEventListener("abort", () => model.off(event, listener));
  }
  app.node.firstChild.after(busyBar(model, signal));
  el.append(app.node);
  app.open(model.get("overview"));
  app.markOutdated(model.get("outdated"));
}

export default { render: withSignal(render) };
