// The controls around the picture: where we are, what to fold, and what to do with the selection.

import { counted, element, fillWith, iconButton, textButton } from "./dom.js";
import { KEY_HELP } from "./keys.js";
import { isFolded } from "./scene.js";

export class Toolbar {
  constructor(viewer) {
    this.viewer = viewer;
    this.trail = element("nav", { className: "trail panel", ariaLabel: "Graphs", hidden: true });
    this.folds = element("div", { className: "tools panel", hidden: true });
    this.actions = element("div", { className: "actions panel", hidden: true });
    const rows = KEY_HELP.flatMap(([keys, effect]) => [
      element("dt", {}, keys),
      element("dd", {}, effect),
    ]);
    this.help = element("dl", { className: "help panel", hidden: true }, ...rows);
    this.overview = iconButton("overview", "Overview (O)", () => viewer.toggleOverview());
    const tools = element(
      "div",
      { className: "tools panel" },
      iconButton("minus", "Zoom out (−)", () => viewer.moveTo(viewer.camera.zoomed(1 / 1.4))),
      iconButton("plus", "Zoom in (+)", () => viewer.moveTo(viewer.camera.zoomed(1.4))),
      this.overview,
      iconButton("fullscreen", "Full screen", () =>
        viewer.root.matches(":fullscreen")
          ? document.exitFullscreen()
          : viewer.root.requestFullscreen(),
      ),
      iconButton("help", "Keys", () => (this.help.hidden = !this.help.hidden)),
    );
    this.key = element("p", { className: "key panel", title: "What the symbols in shapes mean" });
    const navigation = [this.trail, viewer.parts.root];
    const left = element("div", { className: "side" }, viewer.search.root, ...navigation);
    const right = element("div", { className: "side end" }, this.folds, tools, this.help);
    this.root = element("div", { className: "toolbar" }, left, right);
  }

  showScene() {
    const { viewer } = this;
    const { trail, leftOut, canNarrow } = viewer.scene;
    const crumbs = trail.map(([graph, title]) =>
      textButton(title, () => viewer.request({ graph }), {
        disabled: graph === viewer.scene.graph,
      }),
    );
    fillWith(this.trail, ...(trail.length > 1 ? crumbs : []));
    viewer.parts.show();
    this.showKey();
    const hint = `${counted(leftOut, "node")} further from the change are not drawn`;
    fillWith(
      this.folds,
      leftOut > 0 && textButton("Show all", () => viewer.request({ whole: true }), { title: hint }),
      canNarrow && textButton("Only near the change", () => viewer.request({ whole: false })),
      this.groupToggle(),
      this.levelMenu(),
    );
  }

  showKey() {
    const entries = this.viewer.scene.key.map(([symbol, meaning]) =>
      element("span", { title: meaning }, element("b", {}, symbol), ` ${meaning}`),
    );
    fillWith(this.key, ...entries);
  }

  groupToggle() {
    const { viewer } = this;
    if (!viewer.paint.groups.length || viewer.scene.byDepth || viewer.isStandalone) return null;
    const hasFolded = viewer.scene.boxes.some((box) => box.kind === "group");
    const label = hasFolded ? "Unfold groups" : "Fold groups";
    return textButton(label, () => viewer.request({ allGroups: !hasFolded }));
  }

  levelMenu() {
    const { viewer } = this;
    const { scopeDepth, level, isFoldedByHand, isArchitecture } = viewer.scene;
    const hasArchitecture = viewer.host.hasArchitecture();
    if (!scopeDepth && !hasArchitecture) return null;
    const onchange = ({ target: { value } }) =>
      viewer.request(value === "architecture" ? { path: [] } : { level: Number(value) });
    const menu = element("select", { ariaLabel: "Fold scopes", title: "Fold scopes", onchange });
    if (hasArchitecture) menu.append(new Option("Architecture", "architecture"));
    menu.append(new Option("Unfolded", 0));
    for (let depth = 1; depth <= scopeDepth; depth++)
      menu.append(new Option(`Fold to level ${depth}`, depth));
    menu.append(element("option", { value: -1, hidden: true }, "Folded by hand"));
    menu.value = isFoldedByHand ? -1 : Math.min(level, scopeDepth);
    if (isArchitecture) menu.value = "architecture";
    return menu;
  }

  showSelection() {
    const { viewer } = this;
    const { selected, kept } = viewer.emphasis;
    if (!selected.length) return fillWith(this.actions);
    const [box] = selected;
    const isOne = selected.length === 1;
    const chosen = viewer.selection.nodes.length;
    const isHidden = chosen > 0 && chosen < box.nodes.length;
    const trace = (direction, label) =>
      textButton(label, () => viewer.toggleTrace(direction), {
        ariaPressed: viewer.trace === direction,
      });
    const traced = viewer.trace ? [...kept].flatMap((other) => other.nodes) : [];
    fillWith(
      this.actions,
      element("b", {}, isOne && !isHidden ? box.title : counted(viewer.selection.nodes.length, "node")),
      trace("ancestors", "Ancestors"),
      trace("descendants", "Descendants"),
      traced.length > 0 &&
        textButton(`Select these ${traced.length.toLocaleString("en")}`, () =>
          viewer.select(traced),
        ),
      ...(isOne ? this.foldButtons(box) : []),
      iconButton("close", "Select nothing (Esc)", () => viewer.select([])),
    );
  }

  foldButtons(box) {
    const { viewer } = this;
    if (box.kind === "part") return [textButton("Open", () => viewer.open(box))];
    if (viewer.scene.byDepth || viewer.isStandalone) return [];
    const scope = box.scopes.at(-1);
    const fold = (label, title, change) =>
      textButton(label, () => viewer.foldAround(box, change), { title });
    const group =
      box.kind === "node" &&
      viewer.paint.groups.find(({ boxes }) => boxes.length > 1 && boxes.includes(box));
    return [
      isFolded(box) && textButton("Unfold", () => viewer.open(box)),
      group && fold("Fold group", group.label, { closeGroup: box.nodes[0] }),
      scope && fold(`Fold ${scope.split("/").at(-1)}`, scope, { close: scope }),
    ];
  }
}
