// Tables that sort, search and turn pages.

const PAGE_ROWS = 12;
const TEXTS = new Set(["gene", "genes", "text"]);
const FORMATS = {
  count: (value) => value.toLocaleString("en"),
  number: (value) => value.toFixed(Math.abs(value) < 100 ? 2 : 0),
  share: (value) => `${Math.round(100 * value)}%`,
  p: (value) => value < 1e-300 ? "<1e-300" : value < 0.001 ? value.toExponential(1) : value.toFixed(3),
};
const alphabet = new Intl.Collator("en", { numeric: true });

class TableBrowser {
  // `onGene(name, table)` is called with the gene that the reader picks; `follows` also picks each table's first.
  constructor(root, tables, onGene, follows) {
    Object.assign(this, { root, tables, onGene, follows });
    find(".which", root).onchange = (event) => this.open(event.target.selectedIndex);
    find(".search", root).oninput = () => this.select();
    find(".previous", root).onclick = () => this.turn(this.page - 1);
    find(".next", root).onclick = () => this.turn(this.page + 1);
    find(".download", root).onclick = () => this.download();
    this.open(0);
  }

  open(index) {
    this.table = this.tables[index];
    this.sorted = this.chosen = null;
    find(".which", this.root).selectedIndex = index;
    find(".note", this.root).textContent = this.table.note;
    this.heads = this.table.columns.map((column) => element("th", { className: TEXTS.has(column.kind) ? "" : "number", title: column.help },
      element("button", { onclick: () => this.sort(column) }, column.name)));
    find("thead", this.root).replaceChildren(element("tr", {}, ...this.heads));
    this.select();
    if (this.follows && this.rows.length) this.pick(this.rows[0]);
  }

  search(text) {
    find(".search", this.root).value = text;
    this.select();
  }

  sort(column) {
    const first = TEXTS.has(column.kind) || column.kind === "p" ? 1 : -1;
    this.sorted = { column, sign: this.sorted?.column === column ? -this.sorted.sign : first };
    this.heads.forEach((head, i) => {
      head.ariaSort = this.table.columns[i] !== column ? null : this.sorted.sign > 0 ? "ascending" : "descending";
    });
    this.select();
  }

  select() {
    const { columns } = this.table, words = find(".search", this.root).value.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = columns.filter((column) => TEXTS.has(column.kind));
    this.rows = [...columns[0].values.keys()].filter((row) =>
      words.every((word) => texts.some((column) => column.values[row].toLowerCase().includes(word))));
    if (this.sorted) {
      const { column: { values, kind }, sign } = this.sorted;
      const order = TEXTS.has(kind) ? alphabet.compare : (a, b) => a - b;
      this.rows.sort((a, b) => (values[a] === null) - (values[b] === null) || sign * order(values[a], values[b]));
    }
    this.turn(0);
  }

  turn(page) {
    this.page = page;
    const start = page * PAGE_ROWS, rows = this.rows.slice(start, start + PAGE_ROWS), end = start + rows.length;
    this.lines = new Map(rows.map((row) => [row, element("tr",
      { className: row === this.chosen ? "chosen" : "", onclick: this.follows ? () => this.pick(row) : null },
      ...this.table.columns.map((column) => this.cell(column, column.values[row])))]));
    find("tbody", this.root).replaceChildren(...this.lines.values());
    find(".place", this.root).textContent = rows.length ? `${start + 1}–${end} of ${FORMATS.count(this.rows.length)}` : "No rows match";
    find(".previous", this.root).disabled = page === 0;
    find(".next", this.root).disabled = end === this.rows.length;
  }

  cell({ kind, name }, value) {
    if (kind === "gene") return element("td", {}, element("button", {}, value));
    if (kind === "text") return element("td", {}, value);
    if (kind === "genes") {
      const links = value.split(", ").filter(Boolean).map((gene) => element("button", { onclick: () => this.onGene(gene, this.table) }, gene));
      return element("td", { className: "genes" }, ...links.flatMap((link) => [link, " "]));
    }
    const significant = name === "Adjusted p" && value !== null && value <= 0.05;
    return element("td", { className: significant ? "number significant" : "number" }, value === null ? "–" : FORMATS[kind](value));
  }

  pick(row) {
    this.chosen = row;
    this.lines.forEach((line, each) => line.classList.toggle("chosen", each === row));
    this.onGene(this.table.columns[0].values[row], this.table);
  }

  download() {
    // A spreadsheet would run text that starts like a formula.
    const field = (value) => typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : value ?? "";
    const { columns, title } = this.table;
    const lines = [columns.map((column) => column.name), ...this.rows.map((row) => columns.map((column) => column.values[row]))];
    const file = new Blob(["\ufeff", ...lines.map((line) => `${line.map(field).join(",")}\r\n`)], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(file), download: `${title}.csv` }).click();
  }
}
