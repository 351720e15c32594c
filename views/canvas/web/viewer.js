// The canvas itself. A host gives it scenes, paint and selections, and hears what the reader does.

import { Camera, READABLE_ZOOM } from "./camera.js";
import { blankContext, element } from "./dom.js";
import { handleKey } from "./keys.js";
import { Legend } from "./legend.js";
import { Minimap } from "./minimap.js";
import { Morph } from "./morph.js";
import { Paint } from "./paint.js";
import { Parts, shiftBetweenCopies } from "./parts.js";
import { Pointer } from "./pointer.js";
import { NO_EMPHASIS, render } from "./render.js";
import { Scene, isFolded } from "./scene.js";
import { Search } from "./search.js";
import { cellsPicked } from "./strip.js";
import { Toolbar } from "./toolbar.js";
import { Tooltip } from "./tooltip.js";

/** Where the reader last was in each scene. It outlives a canvas, and so carries between pages. */
const lastViews = new Map();

export class Viewer {
  camera = new Camera();
  selection = { nodes: [], tensor: null };
  emphasis = NO_EMPHASIS;
  target = {};
  trace = null;

  /** `host` has `select(selection, {reveal})`, `request(changeOfView)` and `hasArchitecture()`. */
  constructor(parent, host) {
    this.host = host;
    this.isStandalone = Boolean(host.isStandalone);
    this.surface = element("canvas", {
      className: "surface",
      tabIndex: 0,
      role: "application",
      ariaLabel: "Graph",
    });
    this.search = new Search(this);
    this.parts = new Parts(this);
    this.toolbar = new Toolbar(this);
    this.legend = new Legend(this);
    this.minimap = new Minimap(this);
    this.tooltip = new Tooltip();
    const parts = [
      new Pointer(this).marquee,
      element("div", { className: "corner" }, this.toolbar.key, this.legend.root),
      this.minimap.root,
      this.toolbar.actions,
    ];
    this.root = element("div", { className: "gw-canvas", viewer: this }, this.surface, ...parts);
    this.root.append(this.toolbar.root, this.tooltip.root);
    parent.append(this.root);
    // On the window, so that a stepper on the same page has had first call on the arrow keys.
    this.onKey = (event) => {
      const isOurs =
        event.composedPath()[0] === this.surface && this.paint && !event.defaultPrevented;
      const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
      if (isOurs && !isShortcut && handleKey(this, event.key)) event.preventDefault();
    };
    this.surface.onfocus = () => window.addEventListener("keydown", this.onKey);
    this.surface.onblur = () => window.removeEventListener("keydown", this.onKey);
    new ResizeObserver(() => this.measure() && this.draw()).observe(this.root);
  }

  /** Says whether the canvas has a size: in a hidden tab it has none. */
  measure() {
    const { clientWidth: width, clientHeight: height } = this.root;
    if (!width || !height) return false;
    const { camera } = this;
    const isResized = width !== camera.width || height !== camera.height;
    if (this.isPlaced && isResized && camera.isFitted()) {
      Object.assign(camera, { width, height });
      camera.jumpTo(camera.fitting(camera.page));
    }
    if (this.isPlaced) camera.y += (height - camera.height) / 2 / camera.zoom;
    Object.assign(camera, { width, height });
    return true;
  }

  // What the host tells us.

  setScene(data) {
    const { camera, scene: before } = this;
    const pivot =
      this.pivot ?? (before && camera.layoutAt({ x: camera.width / 2, y: camera.height / 2 }));
    this.scene = camera.scene = new Scene(data);
    this.paint = this.pivot = this.morph = null;
    this.target = {};
    this.isPlaced &&= before.family === this.scene.family && before.graph === this.scene.graph;
    if (this.isPlaced && camera.isWrapped) {
      this.showOverview();
    } else if (this.isPlaced && this.scene.isArchitecture && before.place !== this.scene.place) {
      this.showOpenedPart(before);
    } else if (this.isPlaced) {
      this.morph = new Morph(before, this.scene, camera, pivot);
      this.isPlaced = this.morph.isAnchored;
      const fits = camera.fitting(camera.page).zoom >= 0.75 * READABLE_ZOOM;
      if (fits) camera.glideTo(camera.opening());
    }
    this.search.refresh(this.search.hits[this.search.current]);
  }

  /** Another copy takes the place of the last on screen; any other part is shown from its top. */
  showOpenedPart(before) {
    const { camera, scene } = this;
    const shift = shiftBetweenCopies(before, scene);
    const part = scene.opened.at(-1);
    if (shift) camera.jumpTo({ x: camera.x + shift.x, y: camera.y + shift.y });
    else camera.jumpTo(camera.opening(part && scene.boxesOf(part.nodes)));
  }

  /** All of the model with the next frame: in columns, if it is too long to read in one. */
  showWhole() {
    this.wanted = { isWhole: true, scene: this.scene };
    this.invalidate();
  }

  setPaint(data, isDark) {
    this.paint = new Paint(data, this.scene, isDark);
    this.spotlit = null;
    this.root.style.colorScheme = isDark ? "dark" : "light";
    for (const [name, color] of Object.entries(this.paint.theme))
      this.root.style.setProperty(`--${name}`, color);
    this.root.classList.remove("waiting");
    this.legend.show();
    this.toolbar.showScene();
    this.emphasize();
  }

  setSelection(selection) {
    this.selection = selection;
    this.trace = null;
    this.emphasize();
  }

  /** Brings boxes into view with the next frame, when the canvas's size is sure to be known. */
  reveal(boxes) {
    if (boxes.length) this.wanted = { boxes, scene: this.scene };
    this.invalidate();
  }

  // What the reader does.

  select(nodes, tensor = null, options = {}) {
    this.setSelection({ nodes: [...new Set(nodes)], tensor });
    this.host.select(this.selection, options);
  }

  selectBox(box) {
    this.select(box.nodes, box.nodes.length ? null : box.name, { reveal: box.kind === "beyond" });
  }

  request(change) {
    this.root.classList.add("waiting");
    this.hover({});
    this.host.request(change);
  }

  foldAround(box, change) {
    this.pivot = { x: box.x, y: box.top };
    this.request(change);
  }

  open(box, cell) {
    const graph = box.lines.map((line) => line[3]).find((id) => id !== null);
    if (box.kind === "part") {
      const chosen = this.selection.nodes;
      const holder = cell ?? (chosen.length < box.nodes.length && this.scene.cellOfNode.get(chosen[0]));
      if (chosen.length >= box.nodes.length) this.select([]);
      const { path, nodes } = box.cells.includes(holder) ? holder : box;
      this.request({ path, node: nodes[0] });
    } else if (isFolded(box)) {
      this.select([]);
      this.foldAround(box, box.kind === "scope" ? { open: box.name } : { openGroup: box.nodes[0] });
    } else if (graph !== undefined) {
      this.request({ graph });
    }
  }

  hover(target, point) {
    const hasChanged = ["box", "wire", "cell"].some((kind) => target[kind] !== this.target[kind]);
    this.target = target;
    this.surface.style.cursor = target.box || target.wire ? "pointer" : "";
    this.tooltip.show(target, point, this);
    if (hasChanged) this.light();
  }

  spotlight(boxes) {
    this.spotlit = boxes && new Set(boxes);
    this.emphasize();
  }

  toggleTrace(direction) {
    this.trace = this.trace === direction || !this.emphasis.selected.length ? null : direction;
    this.emphasize();
  }

  moveTo(view) {
    this.camera.glideTo(view);
    this.invalidate();
  }

  toggleOverview() {
    const { camera } = this;
    if (camera.isWrapped) return this.diveTo(this.returnTo);
    this.returnTo = { x: camera.x, y: camera.y };
    this.showOverview();
  }

  showOverview() {
    const { camera } = this;
    camera.isWrapped = true;
    camera.jumpTo(camera.fitting(camera.page));
    this.invalidate();
  }

  /** Leaves the overview for a point of the layout. */
  diveTo(point) {
    const { camera } = this;
    const { left, right, top, bottom } = Object.assign(camera, { isWrapped: false }).page;
    const to = {
      x: Math.min(Math.max(point.x, left), right),
      y: Math.min(Math.max(point.y, top), bottom),
    };
    camera.jumpTo({ ...to, zoom: Math.max(camera.zoom, 0.4) });
    this.moveTo({ ...to, zoom: READABLE_ZOOM });
  }

  goToStart() {
    this.camera.isWrapped = false;
    this.camera.jumpTo(this.camera.opening());
    this.invalidate();
  }

  /** Where a node or a tensor is in the window, after bringing it into view. */
  pointOf(subject) {
    const { scene, camera } = this;
    const [box] =
      typeof subject === "string" ? scene.boxesOfTensor(subject) : scene.boxesOf([subject]);
    const wire = box.nodes.length ? scene.wireOf(subject) : null;
    camera.jumpTo(camera.glide?.to ?? camera);
    if (!camera.shows(box)) camera.jumpTo(camera.showing([box]));
    this.invalidate();
    const { x, y } = camera.toScreen(
      wire ? { x: wire.edges[0].startX, y: box.bottom + 9 } : { x: box.x, y: box.top + 12 },
    );
    const { left, top } = this.surface.getBoundingClientRect();
    return { x: left + x, y: top + y };
  }

  // Drawing.

  emphasize() {
    if (!this.paint) return;
    const {
      scene,
      selection: { nodes, tensor },
    } = this;
    const ports = scene.boxesOfTensor(tensor).filter((box) => !box.nodes.length);
    const selected = [...scene.boxesOf(nodes), ...ports];
    const found = [...new Set(this.search.hits.map((hit) => hit.box).filter(Boolean))];
    if (!selected.length) this.trace = null;
    const kept = this.trace ? scene.reach(selected, this.trace) : this.spotlit;
    const hits = this.search.hits.flatMap((hit) => hit.nodes);
    const pickedCells = scene.cellOfNode.size ? cellsPicked(scene, hits, nodes) : null;
    this.emphasis = { selected, found, kept, tensor, pickedCells };
    this.toolbar.showSelection();
    this.light();
  }

  /** Lights the edges of the selection, and of what the pointer is on. */
  light() {
    if (!this.paint) return;
    const { selected, tensor } = this.emphasis;
    const { box, wire, cell } = this.target;
    const wires = [wire, this.scene.wireOf(tensor)].filter(Boolean);
    const boxes = box ? [...selected, box] : selected;
    const around = boxes.flatMap(({ incoming, outgoing }) => incoming.concat(outgoing));
    const litEdges = [...new Set(around.concat(wires.flatMap(({ edges }) => edges)))];
    Object.assign(this.emphasis, { litEdges, hovered: box, hoveredCell: cell });
    this.invalidate();
  }

  invalidate() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.isPlaced || this.measure()) this.draw();
    });
  }

  draw() {
    if (!this.paint) return;
    const { camera, scene } = this;
    this.place();
    const now = performance.now();
    if ([camera.advance(now), this.morph?.advance(now)].includes(true)) this.invalidate();
    render(
      blankContext(this.surface, camera.width, camera.height),
      camera,
      this.paint,
      this.emphasis,
    );
    this.minimap.draw();
    this.twin?.lead();
    this.toolbar.overview.ariaPressed = camera.isWrapped;
    // A picture that was fitted to this canvas is fitted anew to the next.
    if (!camera.isWrapped && !scene.leftOut)
      lastViews.set(scene.id, camera.isFitted() ? null : { ...camera, scene: null });
    Object.assign(this.root.dataset, {
      ready: true,
      scene: scene.id,
      step: this.step ?? "",
      nodes: scene.nodeCount,
      selected: this.selection.nodes.slice(0, 100).join(),
    });
  }

  place() {
    const { camera, scene, wanted } = this;
    if (!this.isPlaced) {
      camera.isWrapped = false;
      const last = lastViews.get(scene.id);
      // The same row stays at the top of a canvas of another height.
      camera.jumpTo(
        last
          ? { ...last, y: last.y + (camera.height - last.height) / 2 / last.zoom }
          : camera.opening(),
      );
    }
    if (wanted?.scene === scene && wanted.isWhole) camera.showWhole();
    const view = wanted?.scene === scene && wanted.boxes && camera.showing(wanted.boxes);
    if (view && this.isPlaced) camera.glideTo(view);
    else if (view) camera.jumpTo(view);
    this.wanted = null;
    this.isPlaced = true;
  }
}
