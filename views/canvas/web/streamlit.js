// Hosts the canvas in the app. pages/shared/canvas.py is the other end of this conversation.

import { Frames } from "./frames.js";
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

class AppHost {
  constructor(parent) {
    this.viewer = new Viewer(parent, this);
    this.frames = new Frames();
    this.onResize = () => this.setHeight();
    this.onStep = ({ detail }) => this.expect(detail);
    this.onParcel = () => this.collect();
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

  /** The stepper says which step it has asked the server for, or null once it has the answer. */
  expect({ stepper, step }) {
    if (step === null && stepper !== this.stepper) return;
    Object.assign(this, { stepper, awaited: step });
    this.showAwaited();
  }

  collect() {
    this.frames.collect(this.name);
    this.viewer.root.dataset.ahead = JSON.stringify([...this.frames.byStep.keys()]);
    this.showAwaited();
  }

  /** Says whether the picture was here already. */
  showAwaited() {
    const frame = this.frames.byStep.get(this.awaited);
    if (frame && frame.paintId !== this.paintId) {
      this.show(frame, this.awaited);
      this.viewer.reveal(this.viewer.scene.boxesOf(frame.focus));
    }
    return Boolean(frame);
  }

  show({ scene, paint, paintId }, step) {
    const { viewer } = this;
    const isNewScene = scene.id !== viewer.scene?.id;
    const isDark = isDarkTheme(viewer.root);
    if (isNewScene) viewer.setScene(scene);
    viewer.scene.canNarrow = this.canNarrow;
    if (isNewScene || paintId !== this.paintId || isDark !== this.isDark)
      viewer.setPaint(paint, isDark);
    Object.assign(this, { paintId, isDark });
    viewer.step = step;
  }

  receive(message, send) {
    const { name, height, canNarrow, hasArchitecture: canFold } = message;
    Object.assign(this, { send, name, height, canNarrow, canFold });
    this.setHeight();
    const frame = this.frames.resolve(message);
    if (!frame) return send("resend", true);
    // The reader may be further on than this answer.
    if (this.awaited === message.step || !this.showAwaited()) this.answer(frame, message);
    this.collect();
  }

  answer(frame, message) {
    const { viewer } = this;
    this.show(frame, message.step);
    if (message.twin) (viewer.twin ??= new Twin(viewer)).link(message.twin);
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
  document.addEventListener("graphwright-step", host.onStep);
  document.addEventListener("graphwright-parcel", host.onParcel);
  return () => {
    window.removeEventListener("resize", host.onResize);
    document.removeEventListener("graphwright-step", host.onStep);
    document.removeEventListener("graphwright-parcel", host.onParcel);
  };
}
