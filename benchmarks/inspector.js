// Runs in an exported inspector. Each time covers the script, the styles and the layout that one action causes.
async () => {
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const layOut = () => document.body.offsetHeight;
  const rowsOf = (node) => [...node.querySelectorAll("[role=option]")];
  async function repeated(times, action) {
    const samples = [];
    for (let turn = 0; turn < times; turn++) {
      await frame();
      const started = performance.now();
      action(turn);
      layOut();
      samples.push(performance.now() - started);
    }
    return samples;
  }

  await frame();
  let started = performance.now();
  [...document.querySelectorAll("[role=tab]")].find((tab) => tab.textContent === "Listing").click();
  while (!document.querySelector('[aria-label="SASS"] [aria-posinset="20"]')) await frame();
  const opening = performance.now() - started;

  const [source, sass] = ["Source", "SASS"].map((name) => document.querySelector(`[role=listbox][aria-label=${name}]`));
  const scroll = (top) => {
    sass.scrollTop = top;
    sass.dispatchEvent(new Event("scroll"));
  };
  const wheel = await repeated(100, () => scroll(sass.scrollTop + 57));
  const jump = await repeated(100, (turn) => scroll((sass.scrollHeight * (turn + 1)) / 100));
  const lastRow = rowsOf(sass).at(-1).ariaPosInSet;
  const lines = rowsOf(source).filter((row) => "hue" in row.dataset);
  const hover = await repeated(100, (turn) =>
    lines[turn % lines.length].dispatchEvent(new MouseEvent("mousemove", { bubbles: true })),
  );
  const lit = document.querySelectorAll(".rtcx-i-lit").length;
  const box = document.querySelector("[type=search]");
  const search = await repeated(10, (turn) => {
    box.value = turn % 2 ? "FFMA" : "r1";
    box.dispatchEvent(new Event("input"));
  });
  const matches = document.querySelector(".rtcx-i-found").textContent.split(" of ")[1].replaceAll(",", "");
  const rows = rowsOf(document).length;

  // The peer: the same rows, with the same markup, all in the page.
  started = performance.now();
  for (const list of document.querySelectorAll("[role=listbox]")) {
    const drawn = rowsOf(list);
    for (let index = drawn.length; index < Number(drawn[0].ariaSetSize); index++) {
      list.firstChild.appendChild(drawn[index % drawn.length].cloneNode(true)).style.top = `${index * 19}px`;
    }
  }
  layOut();
  const everyRow = performance.now() - started;
  return {
    opening,
    wheel,
    jump,
    hover,
    search,
    lit,
    rows,
    everyRow,
    lastRow: Number(lastRow),
    matches: Number(matches),
  };
};
