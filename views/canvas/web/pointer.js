// The mouse, the trackpad and fingers.

import { TITLE_ZOOM } from "./boxes.js";
import { clamp, element } from "./dom.js";
import { pick } from "./picking.js";
import { boundsOf } from "./scene.js";

const CLICK_SLOP = 4;
const DOUBLE_CLICK_MS = 350;
const DOUBLE_CLICK_SLOP = 16;
const PIXELS_PER_LINE = 32;

export class Pointer {
  constructor(viewer) {
    this.viewer = viewer;
    this.camera = viewer.camera;
    this.touches = new Map();
    this.marquee = element("div", { className: "marquee", hidden: true });
    const listen = (name, method) =>
      viewer.surface.addEventListener(
        name,
        (event) => viewer.paint && method.call(this, event, this.at(event)),
        {
          passive: false,
        },
      );
    listen("pointerdown", this.press);
    listen("pointermove", this.move);
    listen("pointerup", this.release);
    listen("pointercancel", this.cancel);
    listen("pointerleave", () => viewer.hover({}));
    listen("dblclick", this.doubleClick);
    listen("wheel", this.wheel);
  }

  at(event) {
    const { left, top } = this.viewer.surface.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  press(event, point) {
    if (event.button > 1) return;
    this.viewer.surface.setPointerCapture(event.pointerId);
    this.touches.set(event.pointerId, point);
    this.drag = { start: point, isMarquee: event.shiftKey, hasMoved: this.touches.size > 1 };
  }

  move(event, point) {
    const { viewer, camera, drag } = this;
    const last = this.touches.get(event.pointerId);
    if (!last) return viewer.hover(pick(camera, point), point);
    drag.hasMoved ||= Math.hypot(point.x - drag.start.x, point.y - drag.start.y) > CLICK_SLOP;
    if (!drag.hasMoved) return;
    this.touches.set(event.pointerId, point);
    const other = [...this.touches.values()].find((touch) => touch !== point);
    if (other) {
      const apart = (touch) => Math.max(1, Math.hypot(touch.x - other.x, touch.y - other.y));
      camera.jumpTo(camera.zoomed(apart(point) / apart(last), other));
    } else if (drag.isMarquee) {
      const { left, top, right, bottom } = this.spanned(drag.start, point);
      this.marquee.hidden = false;
      this.marquee.style.inset = `${top}px ${camera.width - right}px ${camera.height - bottom}px ${left}px`;
    } else {
      camera.panBy(last.x - point.x, last.y - point.y);
    }
    viewer.hover({});
    viewer.invalidate();
  }

  spanned(...points) {
    return boundsOf(points.map(({ x, y }) => ({ left: x, right: x, top: y, bottom: y })));
  }

  cancel(event) {
    this.marquee.hidden = true;
    return this.touches.delete(event.pointerId);
  }

  release(event, point) {
    const { viewer, camera, drag } = this;
    if (!this.cancel(event)) return;
    if (!drag.hasMoved) {
      const isRepeat = this.isRepeat(event, point);
      this.lastClick = { ...point, at: event.timeStamp };
      this.click(point, event.shiftKey || event.ctrlKey || event.metaKey, isRepeat);
    } else if (drag.isMarquee) {
      const { left, right, top, bottom } = this.spanned(drag.start, point);
      const inside = camera.scene.boxes.filter((box) => {
        const { x, y } = camera.toScreen({ x: box.x, y: (box.top + box.bottom) / 2 });
        return x >= left && x <= right && y >= top && y <= bottom;
      });
      viewer.select([...viewer.selection.nodes, ...inside.flatMap((box) => box.nodes)]);
    }
  }

  /** Whether it is the second half of a double click: soon after the first, and in its place. */
  isRepeat(event, point) {
    const last = this.lastClick;
    if (!last || event.timeStamp - last.at >= DOUBLE_CLICK_MS) return false;
    return Math.hypot(point.x - last.x, point.y - last.y) < DOUBLE_CLICK_SLOP;
  }

  click(point, adds, isRepeat) {
    const { viewer, camera } = this;
    const { box, line, wire, cell } = pick(camera, point);
    const { nodes } = viewer.selection;
    if (!isRepeat) this.hasOpenedCell = Boolean(cell) && !adds;
    else if (this.hasOpenedCell) return;
    const isSelected = box && viewer.emphasis.selected.includes(box);
    if (camera.isWrapped && camera.zoom < TITLE_ZOOM && !adds) {
      viewer.diveTo(camera.layoutAt(point));
      if (box) viewer.selectBox(box);
    } else if (adds) {
      if (!box) return;
      const own = new Set(box.nodes);
      viewer.select(isSelected ? nodes.filter((node) => !own.has(node)) : [...nodes, ...own]);
    } else if (cell) {
      viewer.open(box, cell);
    } else if (line && line.graph !== null) {
      viewer.request({ graph: line.graph });
    } else if (line?.tensor && isSelected) {
      viewer.select(box.nodes, line.tensor);
    } else if (box) {
      viewer.selectBox(box);
    } else {
      viewer.select([], wire?.tensor ?? null);
    }
  }

  doubleClick(event, point) {
    const { box } = pick(this.camera, point);
    if (this.hasOpenedCell) return; // The first click has opened it.
    if (box) this.viewer.open(box);
    else this.viewer.moveTo(this.camera.zoomed(2, point));
  }

  wheel(event, point) {
    const { viewer, camera } = this;
    const unit = event.deltaMode ? PIXELS_PER_LINE : 1;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey || camera.isWrapped) {
      // A pinch on a trackpad arrives like this too, in many small steps.
      camera.jumpTo(camera.zoomed(Math.exp(-clamp(dy, -25, 25) / 100), point));
    } else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) {
      camera.panBy(dx || dy, dx ? dy : 0);
    } else if (camera.hasMore(dy)) {
      camera.panBy(dx, dy);
    } else {
      return; // Past the end of the graph, the page scrolls.
    }
    event.preventDefault();
    viewer.hover({});
    viewer.invalidate();
  }
}
