// The map of the cells and its controls. The menu, the gene box, the key and the picture all follow `color`.

const MOST_EDGES = 20000, MOST_SOLID_EDGES = 3000, MOST_TIP_LINES = 5, MOST_SUGGESTIONS = 5, SAVED_SIZE = [860, 540];

class CellMap {
  constructor(cells) {
    this.cells = cells;
    this.canvas = find("#map");
    this.genes = new Map(cells.genes.map((gene) => [gene.name, Object.assign(gene, { unit: cells.gene_unit })]));
    this.hidden = new Set();

    const menu = find("#color"), box = find("#gene");
    this.geneOption = element("option", { value: "gene", disabled: true });
    menu.append(this.geneOption);
    for (const label of ["Results", "Fates", "Metadata"]) {
      const options = cells.colors.flatMap((color, i) => color.section === label ? [new Option(color.name, i)] : []);
      if (options.length) menu.append(element("optgroup", { label }, ...options));
    }
    menu.onchange = () => this.paint(cells.colors[menu.value]);
    find("#gene-names").append(...cells.genes.map((gene) => new Option("", gene.symbol ?? gene.name)));
    box.onkeydown = (event) => { if (event.key === "Enter") this.search(box.value.trim()); };
    box.oninput = (event) => {
      const chosen = !event.inputType || event.inputType === "insertReplacementText"; // from the list, not typed
      if (chosen || !box.value) this.search(box.value.trim());
    };
    box.onchange = () => this.search(box.value.trim());
    this.buttons = [...find("#views").children];
    this.buttons.forEach((button, i) => { button.onclick = () => this.show(i); });
    find("#lines").onchange = () => this.update();
    find("#zoom-in").onclick = () => this.magnify(ZOOM_STEP);
    find("#zoom-out").onclick = () => this.magnify(1 / ZOOM_STEP);
    find("#reset").onclick = () => this.reset();
    find("#save").onclick = () => schedule(() => this.save());

    this.lastColumn = cells.colors.find((color) => color.column === cells.first) ?? cells.colors[0];
    this.show(0);
    this.paint(this.genes.get(cells.first) ?? this.lastColumn);
    listen(this);
    new ResizeObserver(() => this.scene && this.moved()).observe(this.canvas);
  }

  show(index) {
    const view = this.view = this.cells.views[index];
    this.buttons.forEach((button, i) => { button.ariaPressed = String(i === index); });
    this.camera = new Camera(view.bounds);
    // Many lines hide the cells and slow the turning.
    find("#lines").checked = !view.edges || this.cells.n <= (this.camera.solid ? MOST_SOLID_EDGES : MOST_EDGES);
    find("#lines").parentElement.hidden = !view.edges && !view.lines.length;
    find("#map-note").textContent = view.note;
    find("#map-help").textContent = gestureHelp(this.camera.solid);
    this.update();
  }

  reset() {
    this.camera.reset();
    this.hidden.clear();
    this.update();
  }

  // Without a `color` the cells are grey, and `message` says why.
  paint(color, message = "") {
    const column = this.cells.colors.indexOf(color);
    if (color !== this.color) this.hidden.clear();
    this.color = color;
    if (column >= 0) this.lastColumn = color;
    Object.assign(this.geneOption, { hidden: column >= 0, textContent: color ? `Gene: ${color.symbol ?? color.name}` : "nothing" });
    find("#color").value = column < 0 ? "gene" : column;
    if (!message) find("#gene").value = color && column < 0 ? color.symbol ?? color.name : "";
    Object.assign(find("#gene-message"), { hidden: !message, textContent: message });
    this.update();
  }

  search(text) {
    if (!text) return this.paint(this.lastColumn);
    const names = (gene) => [gene.name, gene.symbol ?? gene.name].map((name) => name.toLowerCase()), wanted = text.toLowerCase();
    const gene = this.genes.get(text) ?? this.cells.genes.find((each) => names(each).includes(wanted));
    if (gene) return this.paint(gene);
    const like = this.cells.genes.filter((each) => names(each).some((name) => name.startsWith(wanted))).slice(0, MOST_SUGGESTIONS);
    const hint = like.length ? ` It has ${like.map((each) => each.symbol ?? each.name).join(", ")}.` : "";
    this.paint(null, `${text} is not among the ${this.genes.size.toLocaleString("en")} genes whose values this page holds.${hint}`);
  }

  toggle(code) {
    const shown = this.hidden.delete(code);
    if (!shown) this.hidden.add(code);
    this.update(false);
    return shown;
  }

  magnify(factor, about) {
    this.camera.magnify(factor, about);
    this.moved();
  }

  update(withLegend = true) {
    schedule(async () => {
      const { view, color, hidden } = this, axes = await Promise.all(view.axes.map(unpack));
      const shading = shade(color, color ? await unpack(color.values) : axes[0], hidden);
      const edges = view.edges && await unpack(this.cells.edges);
      this.scene = { view, axes, bounds: view.bounds, edges, shading, withLines: find("#lines").checked };
      if (withLegend) find("#legend").replaceChildren(...legendElements(color, shading, hidden, (code) => this.toggle(code)));
      this.pointed = undefined;
      find("#tip").hidden = true;
      this.draw();
    });
  }

  // However many events arrive, a frame is drawn once.
  moved(moving = false) {
    this.moving = moving;
    if (this.waiting) return;
    this.waiting = true;
    schedule(async () => {
      await new Promise(requestAnimationFrame);
      this.waiting = false;
      if (this.moving) await this.describe(undefined);
      this.draw(this.moving);
    });
  }

  draw(moving = false) {
    const { canvas } = this, { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.drawn = paintScene(context, this.scene, this.camera, width, height, moving);
    this.markPointed();
  }

  point([left, top], reach) {
    if (!this.drawn) return;
    const { x, y } = this.drawn;
    let nearest, least = reach ** 2;
    for (const cell of this.scene.shading.order) {
      const distance = (x[cell] - left) ** 2 + (y[cell] - top) ** 2;
      if (distance <= least) [nearest, least] = [cell, distance];
    }
    if (nearest !== this.pointed) schedule(() => this.describe(nearest));
  }

  async describe(cell) {
    this.pointed = cell;
    const lines = [];
    if (cell !== undefined) {
      lines.push(element("b", {}, (await unpackJson(this.cells.names))[cell]));
      for (const color of new Set([this.color, ...this.cells.colors.filter((each) => each.section !== "Fates").slice(0, MOST_TIP_LINES)].filter(Boolean))) {
        const [value, ...ends] = (await Promise.all([color.values, ...color.interval ?? []].map(unpack))).map((values) => values[cell]);
        const text = color.groups ? color.groups[value] ?? "–" : rounded(value);
        if (text !== "–") lines.push(element("div", {}, `${color.symbol ?? color.name}: ${text}${ends.length ? ` (${ends.map(rounded).join(" to ")})` : ""}`));
      }
    }
    if (this.pointed !== cell) return;
    find("#tip").replaceChildren(...lines);
    find("#tip").hidden = cell === undefined;
    this.markPointed();
  }

  // A square goes round the named cell, and its description beside it, towards the middle.
  markPointed() {
    const { clientWidth: width, clientHeight: height } = this.canvas, x = this.drawn?.x[this.pointed], y = this.drawn?.y[this.pointed];
    const marker = Object.assign(find("#marker"), { hidden: !(x >= 0 && x <= width && y >= 0 && y <= height) });
    if (marker.hidden) return;
    marker.style.cssText = `left: ${x}px; top: ${y}px`;
    find("#tip").style.cssText = `${x < width / 2 ? `left: ${x + 14}` : `right: ${width - x + 14}`}px; ${y < height / 2 ? `top: ${y}` : `bottom: ${height - y}`}px`;
  }

  save() {
    const [width, height] = SAVED_SIZE, { scene, color } = this;
    const picture = { height, paint: (context) => paintScene(context, scene, this.camera, width, height) };
    const name = [scene.view.name, color?.symbol ?? color?.name].filter(Boolean).join(" by ");
    return savePicture(name, width, [picture, legendBlock(color, scene.shading, this.hidden, width)], scene.view.note);
  }
}
