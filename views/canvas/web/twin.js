// Two canvases that move together: the one that the reader works in leads, and the other follows.

const twins = new Map();
let leader = null;

export class Twin {
  constructor(viewer) {
    this.viewer = viewer;
    for (const type of ["pointerdown", "wheel", "keydown"])
      viewer.root.addEventListener(type, () => (leader = this), { capture: true, passive: true });
    viewer.root.addEventListener("pointerleave", () => leader === this && (leader = null));
  }

  /** `partners` has, for nodes of this canvas, those of the canvas that is named `other`. */
  link({ name, other, partners }) {
    twins.set(name, this);
    Object.assign(this, { other, partners: new Map(partners) });
  }

  /** Puts the partner of the box nearest the middle at the same place on the other canvas. */
  lead() {
    const { camera, scene } = this.viewer;
    const follower = twins.get(this.other)?.viewer;
    const view = [camera.x, camera.y, camera.zoom].join();
    const hasMoved = view !== this.view;
    this.view = view;
    if (leader !== this || !hasMoved || !follower?.paint) return;
    if (camera.isWrapped) return follower.showOverview();
    let best = null;
    for (const box of scene.boxes) {
      const distance = Math.hypot(box.x - camera.x, box.top - camera.y);
      if (best && distance >= best.distance) continue;
      const node = box.nodes.find((id) => this.partners.has(id));
      const [partner] = follower.scene.boxesOf([this.partners.get(node)]);
      if (partner) best = { distance, dx: partner.x - box.x, dy: partner.top - box.top };
    }
    if (!best) return;
    follower.camera.isWrapped = false;
    follower.camera.jumpTo({ x: camera.x + best.dx, y: camera.y + best.dy, zoom: camera.zoom });
    follower.invalidate();
  }
}
