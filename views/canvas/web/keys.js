// The keyboard.

const PAN_STEP = 90;

export const KEY_HELP = [
  ["Drag, wheel", "Move"],
  ["Ctrl + wheel, + −", "Zoom"],
  ["O", "Overview"],
  ["Home, End, F", "Go to the top, the bottom, the selection"],
  ["/", "Search; write /…/ for a regular expression"],
  ["↑ ↓ ← →", "Walk from the selected node, or move"],
  ["Shift + click or drag", "Select several"],
  ["A, D", "Ancestors, descendants"],
  ["Enter, double click", "Unfold, or enter a body"],
  ["[, ]", "Previous and next copy of an open block"],
  ["Backspace", "Fold the scope or the block, or leave a body"],
  ["Esc", "Select nothing"],
];

/** Says whether the key meant something. */
export function handleKey(viewer, key) {
  const { camera, scene } = viewer;
  const [box] = viewer.emphasis.selected;
  const pan = (dx, dy) => camera.panBy(dx, dy);
  const arrow = (dx, dy) => () =>
    box ? walk(viewer, box, dx, dy) : pan(dx * PAN_STEP, dy * PAN_STEP);
  const actions = {
    ArrowUp: arrow(0, -1),
    ArrowDown: arrow(0, 1),
    ArrowLeft: arrow(-1, 0),
    ArrowRight: arrow(1, 0),
    PageUp: () => pan(0, -0.8 * camera.height),
    PageDown: () => pan(0, 0.8 * camera.height),
    Home: () => viewer.goToStart(),
    End: () =>
      scene.boxes.length && viewer.reveal([scene.boxes.reduce((a, b) => (b.row > a.row ? b : a))]),
    "+": () => viewer.moveTo(camera.zoomed(1.4)),
    "=": () => viewer.moveTo(camera.zoomed(1.4)),
    "-": () => viewer.moveTo(camera.zoomed(1 / 1.4)),
    "/": () => viewer.search.input.focus(),
    o: () => viewer.toggleOverview(),
    f: () => box && viewer.reveal(viewer.emphasis.selected),
    a: () => viewer.toggleTrace("ancestors"),
    d: () => viewer.toggleTrace("descendants"),
    "[": () => viewer.parts.stepCopy(-1),
    "]": () => viewer.parts.stepCopy(1),
    Enter: () => box && viewer.open(box),
    Backspace: () => stepOut(viewer, box),
    Escape: () => viewer.select([]),
  };
  const action = actions[key.length === 1 ? key.toLowerCase() : key];
  action?.();
  viewer.invalidate();
  return Boolean(action);
}

function walk(viewer, box, dx, dy) {
  let near =
    dy < 0 ? box.incoming.map((edge) => edge.source) : box.outgoing.map((edge) => edge.target);
  if (dx)
    near = viewer.scene.boxes.filter(
      (other) => other.row === box.row && (other.x - box.x) * dx > 0,
    );
  const distance = (other) => 3 * Math.abs(other.x - box.x) + Math.abs(other.top - box.top);
  const [next] = near.sort((a, b) => distance(a) - distance(b));
  if (!next) return;
  viewer.selectBox(next);
  viewer.reveal([next]);
}

function stepOut(viewer, box) {
  const { trail, scopeDepth } = viewer.scene;
  if (viewer.parts.close()) return;
  if (scopeDepth && box?.scopes.length) viewer.foldAround(box, { close: box.scopes.at(-1) });
  else if (trail.length > 1) viewer.request({ graph: trail.at(-2)[0] });
}
