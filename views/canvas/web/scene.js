// A laid-out graph, as views/canvas/scene.py sends it, and the questions that are asked of it.

// These repeat views/canvas/boxes.py, which measures the boxes.
export const HEADER_HEIGHT = 24;
export const LINE_HEIGHT = 15;
export const LABEL_HEIGHT = 17;
export const PADDING = 9;

/** Turns columns into one object for each row. */
function records(columns) {
  const lists = Object.entries(columns).map(([name, column]) => [
    name,
    column.table ? column.indices.map((index) => column.table[index]) : column,
  ]);
  return lists[0][1].map((_, index) => {
    const record = { index };
    for (const [name, list] of lists) record[name] = list[index];
    return record;
  });
}

function sheetFrom([left, top, width, height, x, y]) {
  return { left, top, width, height, x, y };
}

export function overlaps(a, b) {
  return a.left <= b.right && a.right >= b.left && a.top <= b.bottom && a.bottom >= b.top;
}

export function boundsOf(boxes) {
  const bounds = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
  for (const box of boxes) {
    bounds.left = Math.min(bounds.left, box.left);
    bounds.right = Math.max(bounds.right, box.right);
    bounds.top = Math.min(bounds.top, box.top);
    bounds.bottom = Math.max(bounds.bottom, box.bottom);
  }
  return bounds;
}

export function isFolded(box) {
  return box.kind === "scope" || box.kind === "group";
}

export class Scene {
  constructor(data) {
    Object.assign(this, data);
    this.graph = data.trail.at(-1)[0];
    this.whole = sheetFrom(data.whole);
    this.sheets = data.sheets.map(sheetFrom);
    this.boxes = records(data.boxes);
    this.wires = records(data.wires);
    this.edges = records(data.edges);
    this.boxOfNode = new Map();
    this.wireOfTensor = new Map();
    for (const box of this.boxes) this.addBox(box);
    this.nodeCount = this.boxOfNode.size;
    for (const wire of this.wires) {
      wire.source = this.boxes[wire.source];
      wire.source.wires.push(wire);
      wire.edges = [];
      this.wireOfTensor.set(wire.tensor, wire);
    }
    for (const edge of this.edges) this.addEdge(edge);
    for (const [node, , , box] of this.elsewhere) {
      if (box !== null) this.boxOfNode.set(node, this.boxes[box]);
    }
  }

  addBox(box) {
    box.left = box.x - box.width / 2;
    box.right = box.x + box.width / 2;
    box.top = this.rowTops[box.row];
    box.bottom = box.top + box.height;
    // How far it is from its place, and how visible, while one scene turns into the next.
    box.dx = box.dy = 0;
    box.opacity = 1;
    box.incoming = [];
    box.outgoing = [];
    box.wires = [];
    for (const node of box.nodes) this.boxOfNode.set(node, box);
  }

  addEdge(edge) {
    edge.wire = this.wires[edge.wire];
    edge.source = this.boxes[edge.source];
    edge.target = this.boxes[edge.target];
    edge.wire.edges.push(edge);
    edge.source.outgoing.push(edge);
    edge.target.incoming.push(edge);
    edge.isCut = !edge.lane.length && edge.target.row > edge.source.row + 1;
    const xs = [edge.startX, edge.endX, ...edge.lane.map(([, x]) => x)];
    edge.left = Math.min(...xs);
    edge.right = Math.max(...xs);
    edge.top = edge.source.bottom;
    edge.bottom = edge.target.top;
  }

  boxesOf(nodes) {
    return [...new Set(nodes.map((node) => this.boxOfNode.get(node)).filter(Boolean))];
  }

  /** The boxes that stand for a tensor, or else those that make it or hold it as a weight. */
  boxesOfTensor(tensor) {
    if (tensor === null) return [];
    const ports = this.boxes.filter((box) => !box.nodes.length && box.name === tensor);
    const wire = this.wireOfTensor.get(tensor);
    if (ports.length || wire) return ports.length ? ports : [wire.source];
    return this.boxes.filter((box) => box.lines.some((line) => line[2] === tensor));
  }

  boxesIn(area) {
    return this.boxes.filter((box) => overlaps(box, area));
  }

  edgesIn(area) {
    return this.edges.filter((edge) => overlaps(edge, area));
  }

  lineAt(box, y) {
    const line = box.lines[Math.floor((y - box.top - HEADER_HEIGHT - 2) / LINE_HEIGHT)];
    return line && { label: line[0], value: line[1], tensor: line[2], graph: line[3] };
  }

  /** Each scope's first box, its extent, and the scope around it. */
  get scopeSpans() {
    if (this.spans) return this.spans;
    const spans = new Map();
    for (const box of this.boxes) {
      box.scopes.forEach((scope, depth) => {
        if (!spans.has(scope)) spans.set(scope, { scope, box, bottom: 0, outer: spans.get(box.scopes[depth - 1]) });
        const span = spans.get(scope);
        if (box.top < span.box.top) span.box = box;
        span.bottom = Math.max(span.bottom, box.bottom);
        if (span.outer) span.outer.hasInner = true;
      });
    }
    return (this.spans = [...spans.values()].sort((a, b) => a.box.top - b.box.top));
  }

  /** The largest scopes that are no taller than `height`, but not much shorter, from the top. */
  landmarks(height) {
    const tall = (span) => span.bottom - span.box.top;
    const fits = (span) => (tall(span) <= height || !span.hasInner) && tall(span) > height / 8;
    const chosen = this.scopeSpans.filter((span) => fits(span) && (!span.outer || tall(span.outer) > height));
    return chosen.map(({ scope, box }) => {
      const ending = scope.split("/").slice(-2).join("/");
      return { label: ending.length > 24 ? `…${ending.slice(-23)}` : ending, box };
    });
  }

  /** The boxes, and all that they depend on or all that depends on them. */
  reach(boxes, direction) {
    const [side, end] = direction === "ancestors" ? ["incoming", "source"] : ["outgoing", "target"];
    const found = new Set(boxes);
    for (const box of found) {
      for (const edge of box[side]) found.add(edge[end]);
    }
    return found;
  }
}
