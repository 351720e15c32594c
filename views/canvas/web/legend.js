// Says what the colours mean. Pointing at an entry picks its nodes out, and a click selects them.

import { element, fillWith, textButton } from "./dom.js";

const MOST_ENTRIES = 12;
const ENTRY_HEIGHT = 20;
const ROOMY_WIDTH = 1000;

export class Legend {
  constructor(viewer) {
    this.viewer = viewer;
    this.root = element("details", { className: "legend panel" });
  }

  show() {
    const { paint, scene } = this.viewer;
    const filledWith = (color) => () =>
      scene.boxes.filter((box) => paint.fills[box.index] === color && box.nodes.length);
    const kinds = paint.kinds.map(({ label, color }) => ["fill", label, color, filledWith(color)]);
    const marks = paint.marks.map(({ label, color, boxes, edges, arrows }) => {
      const touched = () => [
        ...boxes,
        ...edges.flatMap((edge) => [edge.source, edge.target]),
        ...arrows.flat(),
      ];
      return [boxes.length ? "ring" : arrows.length ? "dashes" : "line", label, color, touched];
    });
    // Many groups speak for themselves: each carries its label.
    const groups = paint.groups.length > 6 ? [] : paint.groups;
    const outlines = groups.map(({ label, color, boxes }) => [
      "outline",
      label,
      color,
      () => boxes,
    ]);
    const strokes = [...this.entries(outlines), ...this.entries(marks)];
    // The operators' colours are the same everywhere, so they make way for what a page adds.
    const isUsual = paint.isByOperator && !strokes.length;
    const showsKinds = isUsual ? kinds.length > 1 : !paint.isByOperator;
    const ramp = paint.ramp && this.ramp(paint.ramp);
    const body = element("div", {}, ramp, ...this.entries(showsKinds ? kinds : []), ...strokes);
    const title = isUsual ? "Operators" : paint.title || "Legend";
    const summary = element(
      "summary",
      { onclick: () => (this.wantsOpen = !this.root.open) },
      title,
    );
    const { clientWidth, clientHeight } = this.viewer.root;
    const isShort = body.childElementCount * ENTRY_HEIGHT <= clientHeight / 3;
    this.root.open = this.wantsOpen ?? ((!isUsual && isShort) || clientWidth > ROOMY_WIDTH);
    fillWith(this.root, ...(body.childElementCount ? [summary, body] : []));
  }

  entries(all) {
    const { viewer } = this;
    const named = all.filter(([, label]) => label);
    const shown = named.slice(0, MOST_ENTRIES).map(([shape, label, color, boxes]) => {
      const swatch = element("i", { className: shape });
      swatch.style.color = color.fill;
      const entry = textButton(swatch, () => viewer.select(boxes().flatMap((box) => box.nodes)), {
        onpointerenter: () => viewer.spotlight(boxes()),
        onpointerleave: () => viewer.spotlight(null),
      });
      entry.append(element("span", {}, label));
      return entry;
    });
    const rest = named.length - shown.length;
    return rest ? [...shown, element("small", {}, `and ${rest.toLocaleString("en")} more`)] : shown;
  }

  ramp({ ends, colors }) {
    const bar = element("i");
    bar.style.background = `linear-gradient(90deg, ${colors.map((color) => color.fill)})`;
    return element("p", { className: "ramp" }, bar, ...ends.map((end) => element("span", {}, end)));
  }
}
