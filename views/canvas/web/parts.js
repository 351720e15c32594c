// Says which parts of the architecture are open, and moves through the copies of a block.

import { element, fillWith, iconButton, textButton } from "./dom.js";

export class Parts {
  constructor(viewer) {
    this.viewer = viewer;
    this.root = element("nav", { className: "parts panel", ariaLabel: "Open parts", hidden: true });
  }

  show() {
    const { opened } = this.viewer.scene;
    const fold = textButton("Whole model", () => this.viewer.request({ path: [] }));
    const crumbs = opened.flatMap((part) => [element("i", {}, "›"), ...this.crumb(part)]);
    fillWith(this.root, ...(opened.length ? [fold, ...crumbs] : []));
  }

  crumb(part) {
    const { path, title, copies } = part;
    if (!copies.length) {
      const disabled = part === this.viewer.scene.opened.at(-1);
      return [textButton(title, () => this.viewer.request({ path }), { disabled })];
    }
    const number = path.at(-1);
    const onchange = (event) => this.showCopy(part, Number(event.target.value));
    const options = copies.map((name, index) => new Option(name, index));
    const menu = element("select", { ariaLabel: "Copy", onchange }, ...options);
    menu.value = number;
    const step = (icon, label, to) =>
      Object.assign(
        iconButton(icon, label, () => this.showCopy(part, to)),
        { disabled: !(to in copies) },
      );
    return [
      menu,
      step("up", "Previous copy ([)", number - 1),
      element("output", {}, `${number + 1} of ${copies.length}`),
      step("down", "Next copy (])", number + 1),
    ];
  }

  stepCopy(by) {
    const part = this.viewer.scene.opened.findLast(({ copies }) => copies.length);
    if (part && part.path.at(-1) + by in part.copies) this.showCopy(part, part.path.at(-1) + by);
  }

  /** What is selected in the open copy is then selected in the other, if the two are alike. */
  showCopy(part, number) {
    const { viewer } = this;
    const { scene, selection } = viewer;
    const path = part.path.with(-1, number);
    const cell = scene.boxes.flatMap((box) => box.cells).find((one) => `${one.path}` === `${path}`);
    const position = selection.nodes.length === 1 ? part.nodes.indexOf(selection.nodes[0]) : -1;
    if (position >= 0 && cell?.nodes.length === part.nodes.length && !viewer.isStandalone) {
      viewer.select([cell.nodes[position]], null, { reveal: true });
    } else {
      viewer.request({ path: [...path, ...scene.opened.at(-1).path.slice(path.length)] });
    }
  }

  /** Says whether there was a part to close. */
  close() {
    const { opened } = this.viewer.scene;
    if (opened.length) this.viewer.request({ path: opened.at(-2)?.path ?? [] });
    return opened.length > 0;
  }
}

/** How far the open copy has moved between two scenes, if one shows another copy of the other's. */
export function shiftBetweenCopies(before, after) {
  const [old, now] = [before.opened.at(-1), after.opened.at(-1)];
  if (!old || !now || old.nodes.length !== now.nodes.length) return null;
  if (old.path.length !== now.path.length || !after.opened.some(({ copies }) => copies.length))
    return null;
  const middle = old.nodes.length >> 1;
  const [from, to] = [
    before.boxOfNode.get(old.nodes[middle]),
    after.boxOfNode.get(now.nodes[middle]),
  ];
  return { x: to.x - from.x, y: to.top - from.top };
}
