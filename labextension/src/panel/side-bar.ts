import { SplitPanel, type Widget } from "@lumino/widgets";

/** Sets the width of the side bar that holds a widget. The widest of its neighbours takes up the difference. */
export function resizeSideBar(widget: Widget, width: number): void {
  let bar = widget;
  while (bar.parent && !(bar.parent instanceof SplitPanel)) bar = bar.parent;
  if (!(bar.parent instanceof SplitPanel)) return;
  const sizes = bar.parent.widgets.map(({ node }) => node.offsetWidth);
  const own = bar.parent.widgets.indexOf(bar);
  const others = sizes.map((size, index) => (index === own ? 0 : size));
  sizes[others.indexOf(Math.max(...others))] += sizes[own] - width;
  sizes[own] = width;
  bar.parent.setRelativeSizes(sizes);
}
