// Draws one frame, from the back to the front: bands, groups, edges, boxes, words.

import {
  DETAIL_ZOOM,
  FONT,
  TITLE_ZOOM,
  drawBox,
  drawTag,
  drawWireLabel,
  traceBox,
} from "./boxes.js";
import { strokeArrow, strokeEdges } from "./edges.js";
import { overlaps, overlapsInFull } from "./scene.js";

const FADED = 0.2;
const GROUP_TUBE = 7;
const LANDMARK_PIXELS = 260;
export const NO_EMPHASIS = {
  selected: [],
  found: [],
  litEdges: [],
  hovered: null,
  tensor: null,
  kept: null,
};

/** `emphasis` says what the reader has picked out; `kept`, if set, is all that does not fade. */
export function render(context, camera, paint, emphasis) {
  const { scene, zoom } = camera;
  context.textBaseline = "middle";
  for (const sheet of camera.sheets) {
    const part = camera.visiblePart(sheet);
    if (!part) continue;
    context.save();
    context.translate(camera.width / 2, camera.height / 2);
    context.scale(zoom, zoom);
    context.translate(sheet.x - sheet.left - camera.x, sheet.y - sheet.top - camera.y);
    if (camera.isWrapped) {
      context.beginPath();
      context.rect(sheet.left, sheet.top, sheet.width, sheet.height);
      context.clip();
      context.fillStyle = paint.theme.surface;
      context.strokeStyle = paint.theme.border;
      context.lineWidth = 1 / zoom;
      context.fill();
      if (!emphasis.isMap) context.stroke();
    }
    // Labels and glides reach a little beyond a box.
    const area = {
      left: part.left - 150,
      right: part.right + 150,
      top: part.top - 40,
      bottom: part.bottom + 40,
    };
    const content = camera.isWrapped ? scene.contentOf(sheet) : scene;
    drawSheet({ context, scene, content, zoom, paint, part, area, ...emphasis });
    context.restore();
  }
  if (zoom < TITLE_ZOOM && !emphasis.isMap) drawLandmarks(context, camera, paint);
}

function drawSheet(frame) {
  const { content, paint, area, kept } = frame;
  frame.isFaded = (box) => (kept ? !kept.has(box) : paint.dimmed.has(box));
  frame.groundOf = (box) => paint.tints.get(box) ?? bandColor(paint, box.row);
  frame.inView = (things) => things.filter((thing) => overlaps(thing, area));
  frame.passing = (edges) => edges.filter((edge) => overlapsInFull(edge, area));
  frame.pixels = (layout, screen) => Math.max(layout, screen / frame.zoom);
  const boxes = frame.inView(content.boxes);
  if (paint.bands) drawBands(frame);
  for (const group of paint.groups) drawGroup(frame, group);
  drawEdges(frame);
  drawRings(frame);
  for (const box of boxes) {
    frame.context.globalAlpha = box.opacity * (frame.isFaded(box) ? FADED : 1);
    drawBox(frame, box);
  }
  if (frame.zoom >= DETAIL_ZOOM) drawWords(frame, boxes);
}

/** From far away no box can be read, so the scopes say where one is. */
function drawLandmarks(context, camera, { theme }) {
  const written = [];
  for (const { label, box } of camera.scene.landmarks(LANDMARK_PIXELS / camera.zoom)) {
    const { x, y } = camera.toScreen({ x: box.x, y: box.top });
    const room = {
      left: x - 3 * label.length - 8,
      right: x + 3 * label.length + 8,
      top: y - 10,
      bottom: y + 10,
    };
    const isOnScreen = overlaps(room, {
      left: 0,
      top: 0,
      right: camera.width,
      bottom: camera.height,
    });
    if (!isOnScreen || written.some((other) => overlaps(other, room))) continue;
    written.push(room);
    drawTag({ context }, label, x, y, theme.text, theme.surface, {
      border: theme.border,
      height: 15,
    });
  }
}

function bandColor({ bands, theme, accent }, row) {
  if (bands?.selected && row >= bands.selected[0] && row <= bands.selected[1]) return accent.tint;
  return bands && row % 2 ? theme.band : theme.background;
}

function drawBands({ context, scene, paint, part, zoom, pixels }) {
  const { rowTops, rowBottoms } = scene;
  const { bands, theme } = paint;
  const border = (row) =>
    ((rowBottoms[row - 1] ?? -24) + (rowTops[row] ?? rowBottoms.at(-1) + 24)) / 2;
  context.font = `${10 / zoom}px ${FONT}`;
  context.textAlign = "left";
  let written = -Infinity;
  const numbers = [];
  for (let row = 0; row < rowTops.length; row++) {
    const [top, bottom] = [border(row), border(row + 1)];
    if (bottom < part.top || top > part.bottom) continue;
    context.fillStyle = bandColor(paint, row);
    context.fillRect(part.left, top, part.right - part.left, bottom - top + 0.5 / zoom);
    if ((top - written) * zoom < (zoom < TITLE_ZOOM ? 60 : 16)) continue;
    written = top;
    numbers.push(row);
  }
  context.fillStyle = theme.muted;
  for (const row of numbers) {
    const note = zoom >= TITLE_ZOOM ? bands.notes[row] : undefined;
    context.fillText(
      note ? `${row}   ${note}` : row,
      part.left + 10 / zoom,
      border(row) + 9 / zoom,
    );
  }
  if (bands.cut === null) return;
  context.fillStyle = theme.found;
  context.fillRect(part.left, border(bands.cut + 1) - 1, part.right - part.left, pixels(2, 2));
}

/** The outline of a union of shapes: all of them large in the line's colour, then smaller. */
function drawGroup(frame, group) {
  const { context, pixels } = frame;
  const [patches, edges] = [frame.inView(group.patches), frame.passing(group.edges)];
  const margin = frame.zoom < TITLE_ZOOM ? 1.2 / frame.zoom : 0;
  for (const [color, extra] of [
    [group.color.fill, margin + pixels(1, 0.8)],
    [group.color.tint, margin],
  ]) {
    strokeEdges(frame, edges, color, GROUP_TUBE + 2 * extra, { headless: true, inFull: true });
    for (const { left, top, right, bottom } of patches) {
      context.beginPath();
      context.roundRect(
        left - extra,
        top - extra,
        right - left + 2 * extra,
        bottom - top + 2 * extra,
        8 + extra,
      );
      context.fill();
    }
  }
}

function drawEdges(frame) {
  const { context, content, paint, isFaded, pixels, zoom } = frame;
  const batches = { data: [], shape: [], faded: [] };
  for (const edge of frame.inView(content.edges)) {
    const isTiny = (edge.bottom - edge.top + edge.right - edge.left) * zoom < 2;
    if (isTiny) continue;
    // Later readers' ways run along this one.
    const leadsOn = () =>
      edge.lane.length &&
      edge.wire.edges.some(({ target }) => target.row > edge.target.row && !isFaded(target));
    const faded = isFaded(edge.source) || (isFaded(edge.target) && !leadsOn());
    batches[faded ? "faded" : edge.wire.isLight ? "shape" : "data"].push(edge);
  }
  context.globalAlpha = 2 * FADED;
  strokeEdges(frame, batches.faded, paint.theme.faintEdge, pixels(1, 0.5));
  context.globalAlpha = 1;
  strokeEdges(frame, batches.shape, paint.theme.faintEdge, pixels(1, 0.5));
  strokeEdges(frame, batches.data, paint.theme.edge, pixels(1.25, 0.6));
  for (const { edges, arrows, color } of paint.marks) {
    strokeEdges(frame, frame.passing(edges), color.fill, pixels(2.75, 1.5), { inFull: true });
    for (const [source, target] of arrows)
      strokeArrow(frame, source, target, color.fill, pixels(1.75, 1));
  }
  strokeEdges(frame, frame.passing(frame.litEdges), paint.theme.accent, pixels(2.25, 1.5), {
    inFull: true,
  });
}

/** Each ring lies outside those that a box already has. */
function drawRings(frame) {
  const { context, paint, pixels, hovered } = frame;
  const rings = paint.marks.map(({ boxes, color }) => [boxes, color.fill, 2.5]);
  rings.push([frame.found, paint.theme.found, 2.5], [frame.selected, paint.theme.accent, 2.5]);
  if (hovered && !frame.selected.includes(hovered))
    rings.push([[hovered], paint.theme.accent, 1.25]);
  const worn = new Map();
  for (const [boxes, color, width] of rings) {
    context.strokeStyle = color;
    context.lineWidth = pixels(width, 1.5);
    for (const box of frame.inView(boxes)) {
      worn.set(box, (worn.get(box) ?? 0) + 1);
      traceBox(context, box, worn.get(box) * pixels(3.25, 1.75));
      context.stroke();
    }
  }
}

function drawWords(frame, boxes) {
  const { context, paint } = frame;
  const { theme } = paint;
  const lit = new Set(frame.litEdges.map((edge) => edge.wire));
  for (const box of boxes) {
    context.globalAlpha = box.opacity * (frame.isFaded(box) ? 1.5 * FADED : 1);
    for (const wire of box.wires) {
      if (wire.labelX !== null)
        drawWireLabel(frame, wire, lit.has(wire) ? theme.accent : theme.muted);
    }
  }
  for (const box of boxes) {
    context.globalAlpha = frame.isFaded(box) ? FADED : 1;
    const note = paint.notes[box.index];
    const style = { anchor: 0, border: theme.border, height: 14, padding: 4 };
    if (note)
      drawTag(
        frame,
        note,
        Math.max(box.x + 8, box.right - 20) + box.dx,
        box.top + box.dy - 5,
        theme.text,
        theme.surface,
        style,
      );
  }
  context.globalAlpha = 1;
  for (const {
    label,
    boxes: [first],
    patches: [patch],
    color,
  } of paint.groups) {
    if (!label || !patch || first.kind === "group" || !overlaps(patch, frame.area)) continue;
    drawTag(frame, label, first.x - 22, patch.top - 4, color.ink, color.fill, {
      anchor: 1,
      height: 15,
    });
  }
}
