// The shapes of edges. views/canvas/svg_sheet.py draws the same ones.

const ARROW_LENGTH = 6;
const STUB_LENGTH = 9;
const FAR = 480;
const CORNER = 40;
const TRACKS = 5;

/** Straight down to y1, and then over to x2 by y2. Far ways of one wire share a level track. */
function bend(path, x1, y1, x2, y2, wire) {
  if (x1 === x2) return path.lineTo(x2, y2);
  path.lineTo(x1, y1);
  if (Math.abs(x2 - x1) < FAR) {
    const pull = (y2 - y1) * 0.7;
    return path.bezierCurveTo(x1, y1 + pull, x2, y2 - pull, x2, y2);
  }
  const level = y1 + (y2 - y1) * (0.2 + 0.15 * (wire.index % TRACKS));
  const corner = Math.sign(x2 - x1) * CORNER;
  path.quadraticCurveTo(x1, level, x1 + corner, level);
  path.lineTo(x2 - corner, level);
  path.quadraticCurveTo(x2, level, x2, y2);
}

/**
 * Unless it is wanted `inFull`, an edge leaves out what it shares with an earlier reader's, and
 * one that is too long for a lane is only two stubs.
 */
export function traceEdge(path, edge, { rowTops, rowBottoms }, inFull = false) {
  const { source, target, lane, wire } = edge;
  const fromRow = inFull ? 0 : edge.sharedRows;
  const laneShift = (source.dx + target.dx) / 2;
  const endX = edge.endX + target.dx;
  const leaves = rowBottoms[source.row] + source.dy;
  const arrives = target.top + target.dy - ARROW_LENGTH + 1;
  let x = fromRow
    ? lane.findLast(([row]) => row <= fromRow)[1] + laneShift
    : edge.startX + source.dx;
  path.moveTo(x, (fromRow ? rowBottoms[fromRow] : source.bottom) + source.dy);
  if (edge.isCut && !inFull) {
    path.lineTo(x, leaves + STUB_LENGTH);
    path.moveTo(endX, arrives - STUB_LENGTH);
    return path.lineTo(endX, arrives);
  }
  for (const [row, laneX] of lane) {
    if (row <= fromRow) continue;
    bend(
      path,
      x,
      rowBottoms[row - 1] + source.dy,
      laneX + laneShift,
      rowTops[row] + source.dy,
      wire,
    );
    x = laneX + laneShift;
  }
  bend(path, x, lane.length ? rowBottoms[target.row - 1] + target.dy : leaves, endX, arrives, wire);
}

function traceArrowhead(path, x, y, angle, size) {
  const [along, across] = [Math.cos(angle) * size, Math.sin(angle) * size];
  path.moveTo(x, y);
  path.lineTo(x - along - across * 0.55, y - across + along * 0.55);
  path.lineTo(x - along + across * 0.55, y - across - along * 0.55);
}

export function strokeEdges({ context, scene, zoom }, edges, color, width, options = {}) {
  context.strokeStyle = context.fillStyle = color;
  context.lineWidth = width;
  // One stroke for each edge: a single path of them all is far slower to fill.
  for (const edge of edges) {
    context.beginPath();
    traceEdge(context, edge, scene, options.inFull);
    context.stroke();
    if (zoom < 0.3 || options.headless) continue;
    const { endX, target } = edge;
    context.beginPath();
    traceArrowhead(
      context,
      endX + target.dx,
      target.top + target.dy,
      Math.PI / 2,
      ARROW_LENGTH + width - 1,
    );
    context.fill();
  }
}

/** A dashed arrow from the side of one box to the side of another. */
export function strokeArrow({ context }, source, target, color, width) {
  const side = target.x < source.x ? -1 : 1;
  const arrivesAt =
    Math.abs(target.x - source.x) > (source.width + target.width) / 2 + 20 ? -side : side;
  const [x1, y1] = [source.x + (side * source.width) / 2, source.top + 12];
  const [x2, y2] = [target.x + (arrivesAt * target.width) / 2, target.top + 12];
  context.strokeStyle = context.fillStyle = color;
  context.lineWidth = width;
  context.setLineDash([3 * width, 2.5 * width]);
  context.beginPath();
  context.moveTo(x1, y1);
  context.bezierCurveTo(x1 + 50 * side, y1, x2 + 50 * arrivesAt, y2, x2 + 6 * arrivesAt, y2);
  context.stroke();
  context.setLineDash([]);
  context.beginPath();
  traceArrowhead(context, x2, y2, arrivesAt > 0 ? Math.PI : 0, ARROW_LENGTH + width);
  context.fill();
}
