// Hosts the canvas in the app. pages/shared/canvas.py is the other end of this conversation.

import { Twin } from "./twin.js";
import { Viewer } from "./viewer.js";

const LOST_CLICK_MS = 3000;
const LEAST_HEIGHT = 380;

function isDarkTheme(within) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.fillStyle = getComputedStyle(within).getPropertyValue("--st-background-color");
  context.fillRect(0, 0, 1, 1);
  const [red, green, blue] = context.getImageData(0, 0, 1, 1).data;
  return red + green + blue < 384;
}

/** A scene may list only how the nodes outside it differ from those of the scene before. */
function completed(scene, before) {
  if (!scene?.since) return scene;
  if (scene.since !== before?.id) return null;
  const gone = new Set(scene.gone);
  const staying = before.elsewhere.filter(([node]) => !gone.has(node));
  return { ...scene, elsewhere: [...staying, ...scene.elsewhere] };
}

class AppHost {
  constructor(parent) {
    this.viewer = new Viewer(parent, this);
    this.onResize = () => this.setHeight();
  }

  select(selection, { reveal = false }) {
    this.click = { number: Math.random(), at: performance.now() };
    this.send("select", { ...selection, reveal, number: this.click.number });
  }

  hasArchitecture() {
    return this.canFold;
  }

  request(change) {
    this.send("view", change);
  }

  /** A scene or a paint comes only once. If we missed it, we ask again. */
  receive(message, send) {
    const { viewer } = this;
    Object.assign(this, { send, height: message.height, canFold: message.hasArchitecture });
    this.setHeight();
    const isNewScene = message.sceneId !== viewer.scene?.id;
    const isNewPaint = isNewScene || message.paintId !== this.paintId;
    const scene = isNewScene && completed(message.scene, viewer.scene);
    if ((isNewScene && !scene) || (isNewPaint && !message.paint)) return send("resend", true);
    if (isNewScene) viewer.setScene(scene);
    if (message.twin) (viewer.twin ??= new Twin(viewer)).link(message.twin);
    viewer.scene.canNarrow = message.canNarrow;
    const isDark = isDarkTheme(viewer.root);
    if (isNewPaint) Object.assign(this, { paintId: message.paintId, paint: message.paint });
    if (isNewPaint || isDark !== this.isDark) viewer.setPaint(this.paint, isDark);
    this.isDark = isDark;
    viewer.root.classList.remove("waiting");

    // An answer to an earlier click must not undo a later one.
    const { click } = this;
    if (click && click.number !== message.click && performance.now() - click.at < LOST_CLICK_MS)
      return;
    this.click = null;
    if (JSON.stringify(message.selection) !== JSON.stringify(viewer.selection))
      viewer.setSelection(message.selection);
    if (message.goal.id !== this.goalId && message.goal.whole) {
      viewer.showWhole();
    } else if (message.goal.id !== this.goalId) {
      const { nodes, tensor } = message.goal;
      viewer.reveal([...viewer.scene.boxesOf(nodes), ...viewer.scene.boxesOfTensor(tensor)]);
    }
    this.goalId = message.goal.id;
    viewer.root.dataset.answers = Number(viewer.root.dataset.answers ?? 0) + 1;
  }

  /** Without a height of its own, the canvas reaches down to the bottom of the window. */
  setHeight() {
    const { root } = this.viewer;
    if (root.matches(":fullscreen")) return;
    const scrolled = document.querySelector('[data-testid="stMain"]')?.scrollTop ?? 0;
    const room = innerHeight - root.getBoundingClientRect().top - scrolled - 20;
    const filling =
      room >= LEAST_HEIGHT ? room : Math.max(LEAST_HEIGHT, Math.min(560, innerHeight - 260));
    const wanted = this.height ?? filling;
    // A caption above that wraps onto another line should not shake the picture.
    if (this.height || !root.style.height || Math.abs(wanted - root.offsetHeight) > 30) {
      root.style.height = `${Math.round(wanted)}px`;
    }
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const host = (parentElement.canvasHost ??= new AppHost(parentElement));
  host.receive(JSON.parse(new TextDecoder().decode(data)), setTriggerValue);
  // What lies above the canvas may still be arriving.
  for (const delay of [400, 2500]) setTimeout(host.onResize, delay);
  window.addEventListener("resize", host.onResize);
  return () => window.removeEventListener("resize", host.onResize);
}
