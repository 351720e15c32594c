// What part of the graph is on screen. Points are in one of three spaces: the layout's, the page's
// (the layout as it is, or wrapped into sheets for the overview), and the screen's.

import { clamp } from "./dom.js";
import { boundsOf } from "./scene.js";

export const READABLE_ZOOM = 0.95;
const LEGIBLE_ZOOM = 0.6;
const SMALLEST_ARCHITECTURE = 0.56;
const ROOM_ABOVE_PART = 130;
const LARGEST_ZOOM = 3;
const GLIDE_MS = 280;
const TOOLBAR_ROOM = 44;

export function eased(share) {
  const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  return isCalm ? 1 : 1 - (1 - clamp(share, 0, 1)) ** 3;
}

export class Camera {
  x = 0;
  y = 0;
  zoom = 1;
  width = 1;
  height = 1;
  isWrapped = false;
  glide = null;

  get sheets() {
    const { whole, sheets } = this.scene;
    return this.isWrapped ? sheets : [{ ...whole, x: whole.left, y: whole.top }];
  }

  get page() {
    const sides = ({ x, y, width, height }) => ({
      left: x,
      top: y,
      right: x + width,
      bottom: y + height,
    });
    return boundsOf(this.sheets.map(sides));
  }

  toPage(point) {
    const distance = ({ left, top, width, height }) =>
      Math.abs(point.x - clamp(point.x, left, left + width)) +
      1e6 * Math.abs(point.y - clamp(point.y, top, top + height));
    const sheet = this.sheets.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return { x: point.x - sheet.left + sheet.x, y: point.y - sheet.top + sheet.y };
  }

  toScreen(point) {
    const { x, y } = this.toPage(point);
    return {
      x: (x - this.x) * this.zoom + this.width / 2,
      y: (y - this.y) * this.zoom + this.height / 2,
    };
  }

  pageAt({ x, y }) {
    return {
      x: (x - this.width / 2) / this.zoom + this.x,
      y: (y - this.height / 2) / this.zoom + this.y,
    };
  }

  layoutAt(screen) {
    const { x, y } = this.pageAt(screen);
    const sheet = this.sheets.findLast((one) => one.x <= x && one.y <= y) ?? this.sheets[0];
    return { x: x - sheet.x + sheet.left, y: y - sheet.y + sheet.top };
  }

  /** The part of a sheet that is on screen, in the layout's space, or null. */
  visiblePart(sheet) {
    const near = this.pageAt({ x: 0, y: 0 });
    const far = this.pageAt({ x: this.width, y: this.height });
    const [dx, dy] = [sheet.left - sheet.x, sheet.top - sheet.y];
    const part = { left: near.x + dx, right: far.x + dx, top: near.y + dy, bottom: far.y + dy };
    if (this.isWrapped) {
      part.left = Math.max(part.left, sheet.left);
      part.right = Math.min(part.right, sheet.left + sheet.width);
      part.top = Math.max(part.top, sheet.top);
      part.bottom = Math.min(part.bottom, sheet.top + sheet.height);
    }
    return part.left < part.right && part.top < part.bottom ? part : null;
  }

  /** The view that holds an area, clear of the toolbar. */
  fitting(area, { least = 0, most = 1.15, toolbar = TOOLBAR_ROOM } = {}) {
    const across = (this.width - toolbar / 2) / (area.right - area.left);
    const down = (this.height - 1.25 * toolbar) / (area.bottom - area.top);
    const zoom = clamp(Math.min(across, down), Math.max(least, 1e-5), most);
    return {
      x: (area.left + area.right) / 2,
      y: (area.top + area.bottom - toolbar / zoom) / 2,
      zoom,
    };
  }

  /**
   * All of a small graph, or the top of a large one at a size that can be read. Given the boxes of
   * a part, it is the top of that.
   */
  opening(part) {
    const all = this.fitting(this.page);
    const least = this.scene.isArchitecture ? SMALLEST_ARCHITECTURE : LEGIBLE_ZOOM + 0.1;
    if (all.zoom >= least || !this.scene.boxes.length) return all;
    const boxes = part ?? this.scene.boxes;
    const { top } = boundsOf(boxes);
    const first = boxes.filter((box) => box.top - top < this.height / READABLE_ZOOM);
    const { left, right } = boundsOf(first);
    const zoom = clamp((this.width - 80) / (right - left), LEGIBLE_ZOOM + 0.2, READABLE_ZOOM);
    const tops = first
      .filter((box) => box.top === top)
      .map((box) => box.x)
      .sort((a, b) => a - b);
    const x = (right - left) * zoom < this.width ? (left + right) / 2 : tops[tops.length >> 1];
    const above = part ? Math.min(top, ROOM_ABOVE_PART) : 0;
    return { x, y: top - above + (this.height / 2 - TOOLBAR_ROOM - 12) / zoom, zoom };
  }

  /** Whether the whole page is in view, and the reader has not moved it. */
  isFitted() {
    const all = this.fitting(this.page);
    return ["x", "y", "zoom"].every((name) => Math.abs(this[name] - all[name]) < 1e-6);
  }

  showWhole() {
    this.isWrapped = false;
    this.isWrapped = this.fitting(this.page).zoom < SMALLEST_ARCHITECTURE;
    this.jumpTo(this.fitting(this.page));
  }

  shows(box) {
    const { x, y } = this.toScreen({ x: box.x, y: box.top });
    // The bar that names the open parts may take a second row.
    const top = this.scene.opened.length ? 2 * TOOLBAR_ROOM : TOOLBAR_ROOM;
    return x > 50 && x < this.width - 50 && y > top && y < this.height - 70;
  }

  /** The least change of view that makes some boxes readable, or null if none is needed. */
  showing(boxes) {
    if (this.isWrapped)
      return boxes.some((box) => this.shows(box)) ? null : this.fitting(this.page);
    const isLegible = this.zoom >= LEGIBLE_ZOOM;
    if (isLegible && boxes.every((box) => this.shows(box))) return null;
    const { left, right, top, bottom } = boundsOf(boxes);
    const area = { left: left - 60, right: right + 60, top: top - 30, bottom: bottom + 60 };
    const most = isLegible ? Math.max(this.zoom, READABLE_ZOOM) : READABLE_ZOOM;
    const view = this.fitting(area, { most });
    if (view.zoom >= LEGIBLE_ZOOM) return view;
    if (boxes.some((box) => this.shows(box))) return null;
    return { x: boxes[0].x, y: boxes[0].top + this.height / 4, zoom: most };
  }

  jumpTo({ x, y, zoom = this.zoom }) {
    Object.assign(this, { x, y, zoom, glide: null });
  }

  glideTo(to) {
    this.glide = { from: { x: this.x, y: this.y, zoom: this.zoom }, to, start: performance.now() };
  }

  /** Moves a glide on, and says whether there is more to come. */
  advance(now) {
    if (!this.glide) return false;
    const { from, to, start } = this.glide;
    const share = eased((now - start) / GLIDE_MS);
    for (const name of ["x", "y", "zoom"])
      this[name] = from[name] + (to[name] - from[name]) * share;
    if (share === 1) this.glide = null;
    return share < 1;
  }

  /** Says whether the view moved: it stops where the graph ends. */
  panBy(dx, dy) {
    const { left, right, top, bottom } = this.page;
    const x = clamp(this.x + dx / this.zoom, Math.min(left, this.x), Math.max(right, this.x));
    const y = clamp(this.y + dy / this.zoom, Math.min(top, this.y), Math.max(bottom, this.y));
    const hasMoved = x !== this.x || y !== this.y;
    this.jumpTo({ x, y });
    return hasMoved;
  }

  /** Whether the graph goes on past the bottom (1) or the top (-1) of the screen. */
  hasMore(direction) {
    const edge = this.pageAt({ x: 0, y: direction > 0 ? this.height - 60 : TOOLBAR_ROOM }).y;
    return direction > 0 ? edge < this.page.bottom - 1 : edge > this.page.top + 1;
  }

  /** The view that is larger by a factor, and keeps one point of the screen where it is. */
  zoomed(factor, screen = { x: this.width / 2, y: this.height / 2 }) {
    const least = Math.min(0.3, this.fitting(this.page).zoom);
    const zoom = clamp((this.glide?.to.zoom ?? this.zoom) * factor, least, LARGEST_ZOOM);
    const fixed = this.pageAt(screen);
    const x = fixed.x - (screen.x - this.width / 2) / zoom;
    return { x, y: fixed.y - (screen.y - this.height / 2) / zoom, zoom };
  }
}
