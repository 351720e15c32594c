// When one scene replaces another, the boxes that they share glide to their new places.

import { eased } from "./camera.js";

const MORPH_MS = 320;
const MOST_GLIDING = 5000;
const FARTHEST_GLIDE = 900;

export class Morph {
  /** Moves the camera with the box nearest to `pivot`, which so stays where it is on screen. */
  constructor(before, after, camera, pivot) {
    const ports = new Map(
      before.boxes.filter((box) => !box.nodes.length).map((box) => [box.kind + box.name, box]),
    );
    const earlier = (box) =>
      box.nodes.length ? before.boxOfNode.get(box.nodes[0]) : ports.get(box.kind + box.name);
    const later = (box) => after.boxOfNode.get(box.nodes[0]);
    const distance = (box) =>
      Math.hypot(
        Math.max(box.left - pivot.x, pivot.x - box.right, 0),
        Math.max(box.top - pivot.y, pivot.y - box.bottom, 0),
      );
    const survivors = before.boxes.filter(later);
    this.isAnchored = survivors.length > 0;
    this.moves = [];
    if (!this.isAnchored) return;
    const anchor = survivors.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const shift = { x: later(anchor).x - anchor.x, y: later(anchor).top - anchor.top };
    camera.jumpTo({ x: camera.x + shift.x, y: camera.y + shift.y });
    if (after.boxes.length > MOST_GLIDING) return;
    this.start = performance.now();
    this.moves = after.boxes.map((box) => {
      const old = earlier(box);
      const [dx, dy] = old ? [old.x + shift.x - box.x, old.top + shift.y - box.top] : [0, 0];
      const isNew = !old || Math.hypot(dx, dy) > FARTHEST_GLIDE;
      return isNew ? { box, dx: 0, dy: 0, isNew } : { box, dx, dy, isNew };
    });
  }

  /** Says whether there is more to come. */
  advance(now) {
    const rest = 1 - eased((now - this.start) / MORPH_MS);
    for (const { box, dx, dy, isNew } of this.moves) {
      Object.assign(box, { dx: dx * rest, dy: dy * rest, opacity: isNew ? 1 - 0.8 * rest : 1 });
    }
    if (!rest) this.moves = [];
    return this.moves.length > 0;
  }
}
