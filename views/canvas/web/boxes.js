// Draws boxes and the words on them, with less detail from further away.

import { HEADER_HEIGHT, LABEL_HEIGHT, LINE_HEIGHT, PADDING, isFolded } from "./scene.js";
import { drawStrip } from "./strip.js";

export const FONT = "Inter, system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
export const DETAIL_ZOOM = 0.55;
export const TITLE_ZOOM = 0.27;
const SMALL_FONT = `10px ${FONT}`;

export function traceBox(context, box, margin = 0) {
  const radius = (box.nodes.length ? 5 : HEADER_HEIGHT / 2) + margin;
  const [left, top] = [box.left + box.dx - margin, box.top + box.dy - margin];
  context.beginPath();
  context.roundRect(left, top, box.width + 2 * margin, box.height + 2 * margin, radius);
}

export function drawBox(frame, box) {
  const { context, zoom, paint } = frame;
  const color = paint.fills[box.index];
  context.fillStyle = color.fill;
  if (zoom < TITLE_ZOOM) {
    const [width, height] = [Math.max(box.width, 2.5 / zoom), Math.max(box.height, 1.2 / zoom)];
    context.fillRect(box.x - width / 2, box.top, width, height);
    return;
  }
  context.save();
  context.translate(box.dx, box.dy);
  if (isFolded(box)) drawPile(frame, box, color);
  const hasBody = box.lines.length && zoom >= DETAIL_ZOOM;
  if (hasBody) drawBody(frame, box, color);
  if (hasBody && box.cells.length) drawStrip(frame, box);
  const radius = box.nodes.length ? 5 : HEADER_HEIGHT / 2;
  const height = hasBody ? HEADER_HEIGHT : box.height;
  context.beginPath();
  context.roundRect(box.left, box.top, box.width, height, hasBody ? [5, 5, 0, 0] : radius);
  context.fillStyle = color.fill;
  context.fill();
  if (box.kind === "beyond") {
    context.setLineDash([3, 3]);
    context.strokeStyle = paint.theme.edge;
    context.lineWidth = 1;
    context.stroke();
  }
  context.fillStyle = box.kind === "beyond" ? paint.theme.muted : color.ink;
  drawTitle(frame, box, height);
  context.restore();
}

/** Two more cards behind a folded box. */
function drawPile({ context }, box, color) {
  context.strokeStyle = color.fill;
  context.fillStyle = color.tint;
  context.lineWidth = 1;
  for (const offset of [6, 3]) {
    context.beginPath();
    context.roundRect(box.left + offset, box.top - offset / 2, box.width, box.height, 5);
    context.fill();
    context.stroke();
  }
}

function drawTitle({ context, zoom }, box, height) {
  const middle = box.top + height / 2 + 0.5;
  const room = box.width - 2 * PADDING;
  if (zoom < DETAIL_ZOOM) {
    const size = Math.min(height - 7, 8.5 / zoom, (1.9 * box.width) / box.title.length);
    context.font = `600 ${Math.round(size)}px ${FONT}`;
    context.textAlign = "center";
    context.fillText(box.title, box.x, middle, box.width - 6);
    return;
  }
  let asideWidth = 0;
  if (box.aside) {
    context.font = SMALL_FONT;
    context.textAlign = "right";
    context.fillText(box.aside, box.right - PADDING, middle + 0.5);
    asideWidth = context.measureText(box.aside).width + 4;
  }
  const isCentred = !box.aside && !box.lines.length;
  context.font = `600 12px ${FONT}`;
  context.textAlign = isCentred ? "center" : "left";
  context.fillText(
    box.title,
    isCentred ? box.x : box.left + PADDING,
    middle,
    room - asideWidth + 3,
  );
}

function drawBody({ context, paint, tensor }, box, color) {
  const { theme } = paint;
  context.beginPath();
  context.roundRect(box.left + 0.5, box.top + 0.5, box.width - 1, box.height - 1, 5);
  context.fillStyle = theme.surface;
  context.fill();
  context.strokeStyle = color.fill;
  context.lineWidth = 1;
  context.stroke();
  context.font = SMALL_FONT;
  box.lines.forEach(([label, value, name, graph], number) => {
    const middle = box.top + HEADER_HEIGHT + 2 + (number + 0.5) * LINE_HEIGHT;
    const isLit = graph !== null || name === tensor;
    context.textAlign = "left";
    context.fillStyle = isLit ? theme.accent : theme.muted;
    context.fillText(label, box.left + PADDING, middle);
    context.textAlign = "right";
    context.fillStyle = isLit ? theme.accent : theme.text;
    context.fillText(value, box.right - PADDING, middle);
  });
}

export function wireLabelY(wire) {
  return wire.source.bottom + wire.source.dy + LABEL_HEIGHT / 2 + 2.5;
}

export function drawWireLabel(frame, wire, color) {
  const x = wire.labelX + wire.source.dx;
  drawTag(frame, wire.label, x, wireLabelY(wire), color, frame.groundOf(wire.source), {
    padding: 1,
  });
}

/** Text on a small patch. `anchor` is the share of its width that lies left of x. */
export function drawTag({ context }, text, x, y, ink, ground, options = {}) {
  const { anchor = 0.5, padding = 5, border = null, height = 12 } = options;
  context.font = SMALL_FONT;
  const width = context.measureText(text).width + 2 * padding;
  const left = x - anchor * width;
  context.beginPath();
  context.roundRect(left, y - height / 2, width, height, height / 2);
  context.fillStyle = ground;
  context.fill();
  if (border) {
    context.strokeStyle = border;
    context.lineWidth = 1;
    context.stroke();
  }
  context.fillStyle = ink;
  context.textAlign = "left";
  context.fillText(text, left + padding, y + 0.5);
}
