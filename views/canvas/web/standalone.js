// Hosts the canvas in a file of its own, which holds a scene for each graph and level of folding.

import { Viewer } from "./viewer.js";

class FileHost {
  isStandalone = true;

  constructor({ views, graphOfNode, dark }) {
    Object.assign(this, { views, graphOfNode, dark });
    this.viewer = new Viewer(document.body, this);
    this.theme = matchMedia("(prefers-color-scheme: dark)");
    this.theme.onchange = () => this.show(this.view);
    this.show(views[0]);
  }

  show(view) {
    if (view !== this.view) this.viewer.setScene(view.scene);
    this.view = view;
    this.viewer.setPaint(view.paint, this.dark || this.theme.matches);
  }

  viewsOf(graph) {
    return this.views.filter((view) => view.scene.trail.at(-1)[0] === graph);
  }

  hasArchitecture() {
    return this.viewsOf(this.viewer.scene.graph).some((view) => view.scene.isArchitecture);
  }

  /** The file holds no scene for each part, so opening one leads to it in the unfolded graph. */
  request(change) {
    const { scene } = this.viewer;
    const level = change.level ?? ("open" in change ? scene.level + 1 : 0);
    const ofGraph = this.viewsOf(change.graph ?? scene.graph).map((view) => [view, view.scene]);
    const last = (isWanted) => ofGraph.findLast(([, other]) => isWanted(other))?.[0];
    const atLevel = (wanted) => last((other) => other.level === wanted && !other.isArchitecture);
    const architecture = change.path?.length === 0 && last((other) => other.isArchitecture);
    this.show(architecture || atLevel(level) || atLevel(0) || this.view);
    if ("node" in change) this.viewer.reveal(this.viewer.scene.boxesOf([change.node]));
  }

  select({ nodes, tensor }, { reveal }) {
    if (!reveal) return;
    const { viewer } = this;
    this.request({ graph: nodes.length ? (this.graphOfNode[nodes[0]] ?? 0) : viewer.scene.graph });
    viewer.reveal([...viewer.scene.boxesOf(nodes), ...viewer.scene.boxesOfTensor(tensor)]);
  }
}

new FileHost(JSON.parse(document.getElementById("graph").textContent));
