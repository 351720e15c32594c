// What the pointer rests on, in full.

import { clamp, counted, element, fillWith } from "./dom.js";

const LONGEST_NAME = 300;
const KIND_NAMES = {
  input: "Input",
  output: "Output",
  weight: "Weight",
  scope: "Scope",
  group: "Group",
  beyond: "Tensor",
};

function describe({ box, line, wire, cell }, paint) {
  if (cell) {
    const { notes } = paint.strips[box.index][cell.number];
    const size = counted(cell.nodes.length, "node");
    return [cell.title, "", [...notes, `${size}; click to open`].join("\n")];
  }
  if (wire)
    return [
      "Tensor",
      wire.tensor,
      `${wire.details || wire.label}\n${counted(wire.edges.length, "reader")}`.trim(),
    ];
  if (line?.tensor) return ["Weight", line.tensor, line.value];
  if (line && line.graph !== null) return [line.label, "", "Click to enter"];
  const carried = box.nodes.length ? null : (box.wires[0] ?? box.incoming[0]?.wire);
  const type = carried && (carried.details || carried.label);
  const hint = box.kind === "part" && "Double click to open";
  const details = [paint.notes[box.index], type, box.details, hint].filter(Boolean).join("\n");
  return [
    KIND_NAMES[box.kind] ?? box.title,
    box.name === box.title && box.kind === "node" ? "" : box.name,
    details,
  ];
}

export class Tooltip {
  root = element("div", { className: "tooltip panel", role: "tooltip", hidden: true });

  show(target, point, { paint, camera }) {
    const { root } = this;
    if (!target.box && !target.wire) return fillWith(root);
    const [title, name, details] = describe(target, paint);
    const shortName = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name;
    fillWith(
      root,
      element("b", {}, title),
      name && element("code", {}, shortName),
      details && element("p", {}, details),
    );
    const fitsBelow = point.y + 22 + root.offsetHeight < camera.height;
    const x = clamp(point.x + 18, 4, camera.width - root.offsetWidth - 4);
    root.style.translate = `${x}px ${fitsBelow ? point.y + 18 : point.y - 12 - root.offsetHeight}px`;
  }
}
