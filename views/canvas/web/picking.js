// What lies under the pointer: a box, a line or a cell inside it, or a wire.

import { DETAIL_ZOOM, TITLE_ZOOM, wireLabelY } from "./boxes.js";
import { traceEdge } from "./edges.js";

const EDGE_REACH = 6;
const probe = new OffscreenCanvas(1, 1).getContext("2d");

export function pick(camera, screen) {
  const { scene, zoom } = camera;
  const { x, y } = camera.layoutAt(screen);
  const around = (reach) => ({
    left: x - reach,
    right: x + reach,
    top: y - reach,
    bottom: y + reach,
  });
  const distance = (box) => Math.hypot(box.x - x, (box.top + box.bottom) / 2 - y);
  const [box] = scene.boxesIn(around(2 / zoom)).sort((a, b) => distance(a) - distance(b));
  if (box && zoom < DETAIL_ZOOM) return { box };
  if (box) return { box, line: scene.lineAt(box, y), cell: scene.cellAt(box, x, y) };
  if (zoom < TITLE_ZOOM) return {};

  const isOnLabel = (wire) =>
    wire.labelX !== null &&
    Math.abs(wireLabelY(wire) - y) < 7 &&
    Math.abs(wire.labelX - x) < 2.7 * wire.label.length;
  const labelled = scene
    .boxesIn(around(150))
    .flatMap((near) => near.wires)
    .find(isOnLabel);
  if (labelled) return { wire: labelled };
  // Lanes lie close together, so a narrow probe goes first.
  for (const reach of [EDGE_REACH / 3, EDGE_REACH]) {
    probe.lineWidth = (2 * reach) / zoom;
    for (const edge of scene.edgesIn(around(reach / zoom))) {
      probe.beginPath();
      traceEdge(probe, edge, scene);
      if (probe.isPointInStroke(x, y)) return { wire: edge.wire };
    }
  }
  return {};
}
