// The strip on a stack, with a cell for each copy. views/canvas/svg_sheet.py draws the same.

import { PADDING, STRIP_HEIGHT, cellPitch } from "./scene.js";

const BELOW_CELLS = 8;

export function drawStrip({ context, paint, hoveredCell, pickedCells }, box) {
  const { theme } = paint;
  const pitch = cellPitch(box);
  const [across, tall] = [pitch - Math.min(2, pitch / 4), STRIP_HEIGHT - BELOW_CELLS];
  const floor = box.bottom - BELOW_CELLS;
  const opacity = context.globalAlpha;
  paint.strips[box.index].forEach(({ bars, marks, isDimmed }, number) => {
    const x = box.left + PADDING + number * pitch;
    context.globalAlpha = opacity * (isDimmed ? 0.25 : 1);
    context.fillStyle = theme.band;
    context.fillRect(x, floor - tall, across, tall);
    let y = floor;
    for (const [color, share] of bars) {
      y -= share * tall;
      context.fillStyle = color.fill;
      context.fillRect(x, y, across, share * tall);
    }
    marks.forEach((color, place) => {
      context.fillStyle = color.fill;
      context.fillRect(x + (place * across) / marks.length, floor + 1.5, across / marks.length, 4);
    });
    const cell = box.cells[number];
    const outline = cell === hoveredCell ? "accent" : pickedCells?.get(cell);
    if (!outline) return;
    context.globalAlpha = opacity;
    context.strokeStyle = theme[outline];
    context.lineWidth = 1.5;
    context.strokeRect(x - 0.5, floor - tall - 0.5, across + 1, tall + 1);
  });
  context.globalAlpha = opacity;
}

/** The cells that hold search results or a part of the selection, each with its theme colour. */
export function cellsPicked(scene, found, selected) {
  const picked = new Map();
  const chosen = new Set(selected);
  for (const node of found) picked.set(scene.cellOfNode.get(node), "found");
  for (const { cells, nodes } of scene.boxes) {
    if (!cells.length || nodes.every((node) => chosen.has(node))) continue;
    for (const cell of cells) {
      if (cell.nodes.some((node) => chosen.has(node))) picked.set(cell, "accent");
    }
  }
  return picked;
}
