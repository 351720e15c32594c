// An overlay, as views/canvas/paint.py sends it, in the colours of one theme.

export class Paint {
  constructor(data, scene, isDark) {
    const colors = data.colors.map((themes) => themes[Number(isDark)]);
    const stroke = (of) => ({
      label: of.label,
      color: colors[of.color],
      boxes: of.boxes.map((index) => scene.boxes[index]),
      edges: of.edges.map((index) => scene.edges[index]),
      patches: of.patches.map(([left, top, right, bottom]) => ({ left, top, right, bottom })),
      arrows: of.arrows.map((ends) => ends.map((index) => scene.boxes[index])),
    });
    this.title = data.title;
    this.isByOperator = data.isByOperator;
    this.notes = data.notes;
    this.bands = data.bands;
    this.fills = data.fills.map((index) => colors[index]);
    const cell = (of) => ({
      ...of,
      bars: of.bars.map(([index, share]) => [colors[index], share]),
      marks: of.marks.map((index) => colors[index]),
    });
    const strips = Object.entries(data.strips).map(([box, cells]) => [box, cells.map(cell)]);
    this.strips = Object.fromEntries(strips);
    this.dimmed = new Set(data.dimmed.map((index) => scene.boxes[index]));
    this.groups = data.groups.map(stroke);
    this.tints = new Map(
      this.groups.flatMap(({ boxes, color }) => boxes.map((box) => [box, color.tint])),
    );
    this.marks = data.marks.map(stroke);
    this.kinds = data.kinds.map(([label, index]) => ({ label, color: colors[index] }));
    this.ramp = data.ramp && {
      ends: data.ramp.ends,
      colors: data.ramp.colors.map((i) => colors[i]),
    };
    const theme = Object.entries(data.theme).map(([name, index]) => [name, colors[index].fill]);
    this.theme = Object.fromEntries(theme);
    this.accent = colors[data.theme.accent];
  }
}
