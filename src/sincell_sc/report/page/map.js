// The map of the cells.

const MOST_SVG_CELLS = 3000, MOST_EDGES = 20000, MOST_TIP_LINES = 6;

class CellMap {
  constructor(cells) {
    this.cells = cells;
    this.plot = find("#map");
    this.genes = new Map(cells.genes.map((gene) => [gene.name, gene]));
    this.colors = [...cells.colors, ...cells.genes];
    this.color = cells.colors.find((color) => color.column === cells.first) ?? this.genes.get(cells.first) ?? this.colors[0];
    this.revision = 1;
    this.hasWebGl = Boolean(document.createElement("canvas").getContext("webgl"));

    const menu = find("#color");
    for (const label of ["Results", "Metadata", "Genes"]) {
      const options = this.colors.flatMap((color, i) => (color.section ?? "Genes") === label ? [new Option(color.name, i)] : []);
      if (options.length) menu.append(element("optgroup", { label }, ...options));
    }
    menu.onchange = () => this.paint(this.colors[menu.value]);
    find("#gene-names").append(...cells.genes.map((gene) => new Option("", gene.name)));
    find("#gene").onchange = (event) => this.search(event.target.value.trim());
    this.buttons = [...find("#views").children];
    this.buttons.forEach((button, i) => { button.onclick = () => this.show(i); });
    find("#lines").onchange = () => this.update();
    find("#reset").onclick = () => this.reset();
    this.show(0);
  }

  show(index) {
    this.view = this.cells.views[index];
    this.buttons.forEach((button, i) => { button.ariaPressed = String(i === index); });
    const solid = this.view.axes.length === 3;
    // Many lines hide the cells and slow the turning.
    find("#lines").checked = !this.view.edges || this.cells.n <= (solid ? MOST_SVG_CELLS : MOST_EDGES);
    this.reset();
  }

  // Zoom and camera outlast a change of colour, until this.
  reset() {
    this.revision++;
    this.camera = null;
    this.update();
  }

  paint(color) {
    this.color = color;
    this.update();
  }

  search(name) {
    const gene = this.genes.get(name) ?? this.cells.genes.find((each) => each.name.toLowerCase() === name.toLowerCase());
    if (gene) this.paint(gene);
    else if (name) find("#map-note").textContent = `${name} is not among the ${this.genes.size} genes whose values this page holds.`;
  }

  update() {
    schedule(async () => {
      const { view, color } = this, axes = await Promise.all(view.axes.map(unpack)), solid = axes.length === 3;
      const type = solid ? "scatter3d" : this.cells.n > MOST_SVG_CELLS && this.hasWebGl ? "scattergl" : "scatter";
      const withLines = find("#lines").checked, lines = withLines ? view.lines : [];
      const traces = [
        ...(withLines && view.edges ? [await this.edges(axes)] : []),
        ...await this.dots(axes, color),
        ...lines.map(({ points: [x, y], style }) => ({
          x, y, mode: "lines", hoverinfo: "skip", showlegend: false,
          line: { color: style === "dash" ? "#5c5c5c" : INK, width: style === "dash" ? 1.5 : 3, dash: style },
        })),
      ].map((trace) => ({ ...trace, type }));
      const side = (n) => ({ title: { text: `Axis ${n}` }, showticklabels: false, showspikes: false });
      await draw(this.plot, traces, {
        uirevision: this.revision,
        hovermode: "closest",
        margin: { l: 0, r: 0, t: 28, b: 0 },
        showlegend: true,
        legend: { title: { text: color?.groups ? plain(color.name) : "" }, itemsizing: "constant", y: 0.5, uirevision: color?.name },
        xaxis: { visible: false },
        yaxis: { visible: false, scaleanchor: "x" },
        ...(solid && { scene: { aspectmode: "data", camera: this.camera ?? { eye: { x: 1.25, y: 1.25, z: 1.25 } }, xaxis: side(1), yaxis: side(2), zaxis: side(3) } }),
        annotations: lines.map(({ points: [x, y], at, label, style }) => ({
          x: x.at(at), y: y.at(at), text: plain(label), showarrow: false, yshift: 16, bgcolor: "#ffffffd9",
          font: style === "dash" ? { size: 11, color: "#5c5c5c" } : { size: 13, weight: 600 },
        })),
      }, solid ? ["orbitRotation", "pan3d"] : ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d"]);
      for (const event of ["hover", "unhover", "relayout"]) this.plot.removeAllListeners(`plotly_${event}`);
      this.plot.on("plotly_relayout", (change) => { this.camera = change["scene.camera"] ?? this.camera; });
      this.plot.on("plotly_hover", ({ points: [point] }) => this.describe(point.data.members[point.pointNumber]));
      this.plot.on("plotly_unhover", () => this.describe(undefined));
      find("#color").value = this.colors.indexOf(color);
      find("#map-note").textContent = [
        view.note,
        lines.length ? "Percentages are support; a dashed line lacks it, and a dotted one crosses a gap." : "",
        solid ? "Drag to turn, scroll to zoom." : "Point at a cell to name it, drag to zoom.",
        color?.groups ? "Click a group in the legend to hide it." : "",
      ].join(" ");
    });
  }

  async edges(axes) {
    const ends = await unpack(this.cells.views.find((view) => typeof view.edges === "string").edges), n = ends.length / 2;
    const [x, y, z] = axes.map((axis) => Array.from({ length: 3 * n }, (_, i) => i % 3 === 2 ? null : axis[ends[(i % 3) * n + (i - i % 3) / 3]]));
    return { x, y, z, mode: "lines", line: { color: MUTED, width: 0.8 }, hoverinfo: "skip", showlegend: false };
  }

  // One trace for each group, or one for all numbers; cells without a value lie beneath in grey.
  async dots(axes, color) {
    const { n } = this.cells, values = color ? await unpack(color.values) : new Float32Array(n).fill(NaN);
    const size = Math.max(2, Math.min(9, 170 / Math.sqrt(n))) * (axes.length === 3 ? 0.45 : 1);
    const trace = (members, name, marker) => {
      const [x, y, z] = axes.map((axis) => Float32Array.from(members, (cell) => axis[cell]));
      return { x, y, z, members, name, showlegend: name !== undefined, mode: "markers", hoverinfo: "none", marker: { size, opacity: 0.85, ...marker } };
    };
    const missing = [], groups = (color?.groups ?? [""]).map(() => []);
    values.forEach((value, cell) => ((color?.groups ? groups[value] : Number.isNaN(value) ? null : groups[0]) ?? missing).push(cell));
    const traces = missing.length ? [trace(missing, color?.groups && "no value", { color: color ? FAINT : BLUE })] : [];
    if (color?.groups) return [...traces, ...groups.map((members, i) => trace(members, plain(color.groups[i]), { color: color.palette[i] }))];
    if (!groups[0].length) return traces;
    const colorbar = { title: { text: plain(color.name), side: "right" }, thickness: 12, len: 0.6, outlinewidth: 0 };
    return [...traces, trace(groups[0], undefined, { color: groups[0].map((cell) => values[cell]), colorscale: "Viridis", colorbar })];
  }

  async describe(cell) {
    this.pointed = cell;
    const lines = [];
    if (cell !== undefined) {
      lines.push(element("b", {}, (await unpackJson(this.cells.names))[cell]));
      for (const color of new Set([this.color, ...this.cells.colors.slice(0, MOST_TIP_LINES)].filter(Boolean))) {
        const [value, ...ends] = (await Promise.all([color.values, ...color.interval ?? []].map(unpack))).map((values) => values[cell]);
        const text = color.groups ? color.groups[value] ?? "–" : rounded(value);
        lines.push(element("div", {}, `${color.name}: ${text}${ends.length ? ` (${ends.map(rounded).join(" to ")})` : ""}`));
      }
    }
    if (this.pointed !== cell) return;
    find("#tip").replaceChildren(...lines);
    find("#tip").hidden = cell === undefined;
  }
}
