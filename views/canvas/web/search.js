// Finds nodes by name or operator, in folded scopes and in bodies too, and tensors by name.

import { counted, element, fillWith, icon, textButton } from "./dom.js";

const LISTED_RESULTS = 60;

/** Text between slashes is a regular expression. Throws a SyntaxError if it is a broken one. */
function matcherFor(query) {
  const pattern = query.match(/^\/(.+)\/$/)?.[1];
  const escaped = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const expression = new RegExp(pattern ?? escaped, "i");
  return (text) => expression.test(text);
}

function searchScene(scene, query) {
  const matches = matcherFor(query);
  const [byTitle, byName] = [[], []];
  const consider = (title, name, hit, aside = "") => {
    if (matches(title) || (aside && matches(aside))) byTitle.push({ title, name, ...hit });
    else if (matches(name)) byName.push({ title, name, ...hit });
  };
  const tensors = [];
  for (const box of scene.boxes) {
    // A part's nodes are found one by one.
    if (box.kind === "beyond" || box.kind === "part") continue;
    const hit = { box, nodes: box.nodes, tensor: box.nodes.length ? null : box.name };
    consider(box.title, box.name, hit, scene.isPlain ? box.aside : "");
    for (const [, , tensor] of box.lines) {
      if (tensor && matches(tensor))
        tensors.push({ title: "weight", name: tensor, box, nodes: box.nodes, tensor });
    }
  }
  for (const [node, op, name] of scene.elsewhere) {
    consider(op, name, { box: scene.boxOfNode.get(node), nodes: [node], tensor: null });
  }
  for (const { tensor, source } of scene.wires) {
    if (matches(tensor))
      tensors.push({ title: "tensor", name: tensor, box: source, nodes: [], tensor });
  }
  for (const [tensor, box] of scene.hidden) {
    if (matches(tensor)) tensors.push({ title: "tensor", name: tensor, box, nodes: [], tensor });
  }
  // Sorted, so that opening a block does not reorder them.
  const inOrder = (some) => some.sort((a, b) => (a.nodes[0] ?? -1) - (b.nodes[0] ?? -1));
  const hits = [...inOrder(byTitle), ...inOrder(byName)];
  // Most tensors are named after their node, and listing both would double every result.
  const listed = new Set(hits.map((hit) => hit.box));
  return hits.concat(tensors.filter((hit) => !listed.has(hit.box)));
}

export class Search {
  hits = [];

  constructor(viewer) {
    this.viewer = viewer;
    this.input = element("input", {
      type: "search",
      placeholder: "Name, operator or /regex/",
      ariaLabel: "Search the graph",
      spellcheck: false,
      oninput: () => this.run(),
      onkeydown: (event) => this.handleKey(event),
    });
    this.count = element("output");
    // Pressing on a result must not take the focus, or the list would close before the click.
    this.list = element("div", {
      className: "results panel",
      hidden: true,
      onmousedown: () => false,
    });
    const field = element("label", { className: "panel" }, icon("search"), this.input, this.count);
    this.root = element("div", { className: "search" }, field, this.list);
  }

  run() {
    this.refresh();
    this.viewer.emphasize();
  }

  /** The reader keeps their place in the results, also when going there brings a new scene. */
  refresh(chosen) {
    const query = this.input.value.trim();
    this.problem = "";
    try {
      this.hits = query && this.viewer.scene ? searchScene(this.viewer.scene, query) : [];
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.hits = [];
      this.problem = error.message;
    }
    const isChosen = (hit) => hit.name === chosen.name && hit.nodes[0] === chosen.nodes[0];
    this.current = chosen ? this.hits.findIndex(isChosen) : -1;
    this.show();
  }

  show() {
    const { hits, current } = this;
    const hasQuery = Boolean(this.input.value.trim());
    const total = hits.length.toLocaleString("en");
    this.count.textContent = !hasQuery ? "" : current < 0 ? total : `${current + 1}/${total}`;
    const first = Math.max(0, current - (current % LISTED_RESULTS));
    const rows = hits.slice(first, first + LISTED_RESULTS).map(({ title, name }, offset) => {
      const row = textButton(element("b", {}, title), () => this.choose(first + offset), {
        title: name,
        tabIndex: -1,
      });
      row.append(element("span", {}, element("bdi", {}, name)));
      row.classList.toggle("current", first + offset === current);
      return row;
    });
    const nodes = [...new Set(hits.flatMap((hit) => hit.nodes))];
    const selectAll = textButton(`Select all ${counted(nodes.length, "node")}`, () =>
      this.viewer.select(nodes),
    );
    selectAll.className = "action";
    const nothing = element("p", {}, this.problem || "Nothing matches.");
    fillWith(
      this.list,
      nodes.length > 1 && selectAll,
      ...rows,
      hasQuery && !hits.length && nothing,
    );
    const row = rows[current - first];
    if (row) this.list.scrollTop = row.offsetTop - this.list.clientHeight / 2;
  }

  choose(index) {
    const { box, nodes, tensor } = this.hits[index];
    this.current = index;
    this.show();
    const isInside = box && box.nodes.length > Math.max(1, nodes.length);
    const isHidden = !box || isInside || this.viewer.scene.hidden.has(tensor);
    this.viewer.select(nodes, tensor, { reveal: isHidden });
    if (!isHidden) this.viewer.reveal([box]);
  }

  handleKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.shiftKey ? -1 : 1 }[event.key];
    if (step && this.hits.length) {
      event.preventDefault();
      const next = this.current < 0 && step < 0 ? -1 : this.current + step;
      this.choose((next + this.hits.length) % this.hits.length);
    } else if (event.key === "Escape") {
      this.input.value = "";
      this.run();
      this.viewer.surface.focus();
    }
  }
}
