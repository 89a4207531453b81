// Long enough for the next cell of a Run All to go first.
const DELAY_MS = 250;

/** Asks the kernel to refresh a widget whenever it is outdated and in view. */
export function refreshWhenOutdated(model, element, signal) {
  let inView = false;
  let timer;
  const check = () => {
    clearTimeout(timer);
    if (inView && model.get("outdated")) timer = setTimeout(() => model.send({ do: "refresh" }), DELAY_MS);
  };
  const observer = new IntersectionObserver((entries) => {
    inView = entries.at(-1).isIntersecting;
    check();
  });
  observer.observe(element);
  model.on("change:outdated", check);
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    observer.disconnect();
  });
}
