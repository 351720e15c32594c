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

  request(change) {
    const { scene } = this.viewer;
    const graph = change.graph ?? scene.graph;
    const level = change.level ?? ("open" in change ? scene.level + 1 : 0);
    const ofGraph = this.views.filter((view) => view.scene.trail.at(-1)[0] === graph);
    const atLevel = (wanted) => ofGraph.find((view) => view.scene.level === wanted);
    this.show(atLevel(level) ?? atLevel(0) ?? this.view);
  }

  select({ nodes }, { reveal }) {
    if (!reveal) return;
    this.request({ graph: this.graphOfNode[nodes[0]] ?? 0 });
    this.viewer.reveal(this.viewer.scene.boxesOf(nodes));
  }
}

new FileHost(JSON.parse(document.getElementById("graph").textContent));
