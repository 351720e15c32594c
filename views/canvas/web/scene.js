// A laid-out graph, as views/canvas/scene.py sends it, and the questions that are asked of it.

// These repeat views/canvas/boxes.py, which measures the boxes.
export const HEADER_HEIGHT = 24;
export const LINE_HEIGHT = 15;
export const LABEL_HEIGHT = 17;
export const PADDING = 9;
export const STRIP_HEIGHT = 26;

/** A column of few distinct values comes as a table, and an index into it for each row. */
function expanded({ table, indices }) {
  return indices.map((index) => table[index]);
}

function unpackCells(cells, nodes) {
  let stop = 0;
  return cells.map(([title, size, path], number) => {
    stop += size;
    return { number, title, path, nodes: nodes.slice(stop - size, stop) };
  });
}

function unpackBoxes(columns, rowTops) {
  const [kinds, titles, asides, details, scopes, paths, cells] = [
    "kind",
    "title",
    "aside",
    "details",
    "scopes",
    "path",
    "cells",
  ].map((name) => expanded(columns[name]));
  return columns.row.map((row, index) => {
    const [x, width, height] = [columns.x[index], columns.width[index], columns.height[index]];
    return {
      index,
      row,
      x,
      width,
      height,
      left: x - width / 2,
      right: x + width / 2,
      top: rowTops[row],
      bottom: rowTops[row] + height,
      kind: kinds[index],
      title: titles[index],
      aside: asides[index],
      details: details[index],
      scopes: scopes[index],
      path: paths[index],
      cells: unpackCells(cells[index], columns.nodes[index]),
      name: columns.name[index],
      nodes: columns.nodes[index],
      lines: columns.lines[index],
      // How far it is from its place, and how visible, while one scene turns into the next.
      dx: 0,
      dy: 0,
      opacity: 1,
      incoming: [],
      outgoing: [],
      wires: [],
    };
  });
}

function unpackWires(columns, boxes) {
  const [labels, details] = [expanded(columns.label), expanded(columns.details)];
  return columns.tensor.map((tensor, index) => {
    const wire = {
      index,
      tensor,
      source: boxes[columns.source[index]],
      edges: [],
      label: labels[index],
      details: details[index],
      labelX: columns.labelX[index],
      isLight: columns.isLight[index],
    };
    wire.source.wires.push(wire);
    return wire;
  });
}

function unpackEdges(columns, boxes, wires, rowBottoms) {
  return columns.lane.map((lane, index) => {
    const [wire, target] = [wires[columns.wire[index]], boxes[columns.target[index]]];
    const [startX, endX, sharedRows] = [
      columns.startX[index],
      columns.endX[index],
      columns.sharedRows[index],
    ];
    const { source } = wire;
    const xs = lane.map(([, x]) => x);
    const edge = {
      wire,
      source,
      target,
      startX,
      endX,
      lane,
      sharedRows,
      isCut: !lane.length && target.row > source.row + 1,
      left: Math.min(startX, endX, ...xs),
      right: Math.max(startX, endX, ...xs),
      top: sharedRows ? rowBottoms[sharedRows] : source.bottom,
      bottom: target.top,
    };
    wire.edges.push(edge);
    source.outgoing.push(edge);
    target.incoming.push(edge);
    return edge;
  });
}

function sheetFrom([left, top, width, height, x, y]) {
  return { left, top, width, height, x, y };
}

export function overlaps(a, b) {
  return a.left <= b.right && a.right >= b.left && a.top <= b.bottom && a.bottom >= b.top;
}

/** An edge's own bounds leave out what it shares with others. */
export function overlapsInFull(edge, area) {
  return (
    edge.left <= area.right &&
    edge.right >= area.left &&
    edge.source.top <= area.bottom &&
    edge.bottom >= area.top
  );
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
  return box.kind === "scope" || box.kind === "group" || box.kind === "part";
}

export function cellPitch(box) {
  return (box.width - 2 * PADDING) / box.cells.length;
}

export class Scene {
  constructor(data) {
    Object.assign(this, data);
    this.graph = data.trail.at(-1)[0];
    this.place = data.isArchitecture ? `${data.opened.at(-1)?.path ?? ""}` : null;
    this.whole = sheetFrom(data.whole);
    this.sheets = data.sheets.map(sheetFrom);
    this.boxes = unpackBoxes(data.boxes, data.rowTops);
    this.wires = unpackWires(data.wires, this.boxes);
    this.edges = unpackEdges(data.edges, this.boxes, this.wires, data.rowBottoms);
    this.boxOfNode = new Map();
    this.cellOfNode = new Map();
    for (const box of this.boxes) {
      for (const node of box.nodes) this.boxOfNode.set(node, box);
      for (const cell of box.cells) {
        for (const node of cell.nodes) this.cellOfNode.set(node, cell);
      }
    }
    this.nodeCount = this.boxOfNode.size;
    for (const [node, , , box] of this.elsewhere) {
      if (box !== null) this.boxOfNode.set(node, this.boxes[box]);
    }
    this.hidden = new Map(data.hidden.map(([tensor, node]) => [tensor, this.boxOfNode.get(node)]));
    expanded(data.boxes.tensors).forEach((tensors, index) => {
      for (const tensor of tensors) if (!this.wireOf(tensor)) this.hidden.set(tensor, this.boxes[index]);
    });
  }

  wireOf(tensor) {
    return tensor === null ? undefined : this.wires.find((wire) => wire.tensor === tensor);
  }

  /** The boxes and edges that reach onto one of the overview's sheets. */
  contentOf(sheet) {
    if (sheet.content) return sheet.content;
    const { sheets } = this;
    const [start, end] = sheets.at(-1).y > 0 ? ["left", "right"] : ["top", "bottom"];
    const pitch = (sheets.at(-1)[start] - sheets[0][start]) / (sheets.length - 1) || Infinity;
    const indexAt = (place) => {
      let index = Math.max(
        0,
        Math.min(sheets.length - 1, Math.floor((place - sheets[0][start]) / pitch)),
      );
      while (index > 0 && sheets[index][start] > place) index--;
      while (sheets[index + 1]?.[start] <= place) index++;
      return index;
    };
    for (const each of sheets) each.content = { boxes: [], edges: [] };
    for (const kind of ["boxes", "edges"]) {
      for (const thing of this[kind]) {
        const last = indexAt(thing[end]);
        for (let index = indexAt(thing[start]); index <= last; index++)
          sheets[index].content[kind].push(thing);
      }
    }
    return sheet.content;
  }

  boxesOf(nodes) {
    return [...new Set(nodes.map((node) => this.boxOfNode.get(node)).filter(Boolean))];
  }

  /** The boxes that stand for a tensor, or else those that make it or hold it as a weight. */
  boxesOfTensor(tensor) {
    if (tensor === null) return [];
    const ports = this.boxes.filter((box) => !box.nodes.length && box.name === tensor);
    const wire = this.wireOf(tensor);
    if (ports.length || wire) return ports.length ? ports : [wire.source];
    const holders = this.boxes.filter((box) => box.lines.some((line) => line[2] === tensor));
    return holders.length || !this.hidden.has(tensor) ? holders : [this.hidden.get(tensor)];
  }

  boxesIn(area) {
    return this.boxes.filter((box) => overlaps(box, area));
  }

  edgesIn(area) {
    return this.edges.filter((edge) => overlaps(edge, area));
  }

  cellAt(box, x, y) {
    if (y < box.bottom - STRIP_HEIGHT) return undefined;
    return box.cells[Math.floor((x - box.left - PADDING) / cellPitch(box))];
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
        if (!spans.has(scope))
          spans.set(scope, { scope, box, bottom: 0, outer: spans.get(box.scopes[depth - 1]) });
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
    const chosen = this.scopeSpans.filter(
      (span) => fits(span) && (!span.outer || tall(span.outer) > height),
    );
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
