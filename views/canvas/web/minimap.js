// The whole graph in a corner, wrapped like the overview, with a frame around what is on screen.

import { Camera } from "./camera.js";
import { blankContext, element } from "./dom.js";
import { NO_EMPHASIS, render } from "./render.js";

const MAP_SHARE = 0.2;
const MOST_MAP_DOTS = 500;
const DRAWN_AT_ONCE = 1000;
const REDRAW_PAUSE_MS = 350;

export class Minimap {
  constructor(viewer) {
    this.viewer = viewer;
    this.camera = Object.assign(new Camera(), { isWrapped: true });
    this.picture = element("canvas");
    this.root = element("canvas", {
      className: "minimap panel",
      title: "Click or drag to go there",
    });
    this.root.onpointerdown = (event) => {
      this.root.setPointerCapture(event.pointerId);
      this.visit(event);
    };
    this.root.onpointermove = (event) => event.buttons && this.visit(event);
  }

  visit({ offsetX, offsetY }) {
    const { camera } = this.viewer;
    camera.jumpTo(camera.toPage(this.camera.layoutAt({ x: offsetX, y: offsetY })));
    this.viewer.invalidate();
  }

  draw() {
    const { camera: main, paint, emphasis } = this.viewer;
    const { camera } = this;
    const isAllInView = main.zoom <= main.fitting(main.page).zoom * 1.15;
    this.root.hidden = isAllInView || main.width < 420;
    if (this.root.hidden) return;
    const isStale = this.paint !== paint || this.mainWidth !== main.width;
    if (isStale && main.scene.boxes.length <= DRAWN_AT_ONCE) this.redrawPicture(main, paint);
    else if (isStale) this.redrawSoon();
    this.root.hidden = camera.scene !== main.scene;
    if (this.root.hidden) return;
    const context = blankContext(this.root, camera.width, camera.height);
    context.drawImage(this.picture, 0, 0, camera.width, camera.height);
    for (const [boxes, color] of [
      [emphasis.found, paint.theme.found],
      [emphasis.selected, paint.theme.accent],
    ]) {
      context.fillStyle = color;
      const stride = Math.ceil(boxes.length / MOST_MAP_DOTS);
      for (let index = 0; index < boxes.length; index += stride) {
        const { x, y } = camera.toScreen({ x: boxes[index].x, y: boxes[index].top });
        context.fillRect(x - 2, y - 2, 4, 4);
      }
    }
    context.strokeStyle = paint.theme.accent;
    context.fillStyle = `${paint.theme.accent}22`;
    context.lineWidth = 1.5;
    for (const part of main.sheets.map((sheet) => main.visiblePart(sheet))) {
      for (const sheet of part ? camera.sheets : []) this.frame(context, sheet, part);
    }
  }

  frame(context, sheet, part) {
    const [left, right] = [
      Math.max(part.left, sheet.left),
      Math.min(part.right, sheet.left + sheet.width),
    ];
    const [top, bottom] = [
      Math.max(part.top, sheet.top),
      Math.min(part.bottom, sheet.top + sheet.height),
    ];
    if (left >= right || top >= bottom) return;
    const { x, y } = this.camera.toScreen({ x: left + 0.01, y: top + 0.01 });
    const [width, height] = [right - left, bottom - top].map((side) =>
      Math.max(3, side * this.camera.zoom),
    );
    context.fillRect(x, y, width, height);
    context.strokeRect(x, y, width, height);
  }

  /** A large graph's map takes a while, and must not hold up the picture or a run of steps. */
  redrawSoon() {
    const { viewer } = this;
    this.timer ??= setTimeout(() => {
      this.timer = null;
      if (viewer.paint) this.redrawPicture(viewer.camera, viewer.paint);
      viewer.invalidate();
    }, REDRAW_PAUSE_MS);
  }

  redrawPicture(main, paint) {
    Object.assign(this, { paint, mainWidth: main.width });
    const { camera } = this;
    camera.scene = main.scene;
    const { right, bottom } = camera.page;
    const room = Math.min(240, main.width * MAP_SHARE);
    const zoom = Math.min(room / right, (0.7 * room) / bottom);
    camera.width = Math.round(Math.max(56, right * zoom + 8));
    camera.height = Math.round(Math.max(40, bottom * zoom + 8));
    camera.jumpTo({ x: right / 2, y: bottom / 2, zoom });
    Object.assign(this.root.style, { width: `${camera.width}px`, height: `${camera.height}px` });
    const context = blankContext(this.picture, camera.width, camera.height);
    const plain = { ...paint, bands: null, groups: [] };
    render(context, camera, plain, { ...NO_EMPHASIS, isMap: true });
  }
}
