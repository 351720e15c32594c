// The scenes and paints that the server has sent: the last one, and those of the steps around it.

/** A scene may list only how the nodes and tensors that it hides differ from another's. */
function completed(scene, base) {
  if (!scene?.since) return scene;
  if (scene.since !== base?.id) return null;
  const patched = (name) => {
    const gone = new Set(scene.gone[name]);
    return [...base[name].filter(([key]) => !gone.has(key)), ...scene[name]];
  };
  return { ...scene, elsewhere: patched("elsewhere"), hidden: patched("hidden") };
}

export class Frames {
  byStep = new Map();
  last = null;

  /** A scene or a paint comes only once. Gives null if we have missed one. */
  resolve(message) {
    const known = [this.last, ...this.byStep.values()].filter(Boolean);
    const scene = message.scene
      ? completed(message.scene, this.last?.scene)
      : known.find((frame) => frame.scene.id === message.sceneId)?.scene;
    const paint = message.paint ?? known.find(({ paintId }) => paintId === message.paintId)?.paint;
    if (!scene || !paint) return null;
    // The server did not foresee this picture, so the others may be out of date too.
    if (message.paint) this.byStep.clear();
    this.last = { scene, paint, paintId: message.paintId, focus: message.focus };
    if (message.step) this.byStep.set(message.step, this.last);
    return this.last;
  }

  /** Takes what ahead.js has received for this canvas. */
  collect(canvas) {
    const parcel = globalThis.graphwrightParcels?.get(canvas);
    if (!parcel || parcel.base !== this.last?.paintId) return;
    globalThis.graphwrightParcels.delete(canvas);
    for (const step of this.byStep.keys()) if (!parcel.keep.includes(step)) this.byStep.delete(step);
    for (const [step, frame] of Object.entries(parcel.frames))
      this.byStep.set(step, { ...frame, scene: completed(frame.scene, this.last.scene) });
  }
}
