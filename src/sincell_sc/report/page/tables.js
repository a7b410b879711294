// Tables that sort, search and turn pages.

const PAGE_ROWS = 12, LEAST_LOG_P = -300;
const TEXTS = new Set(["gene", "name", "genes", "text"]);
// P-values come as logarithms, since the smallest are 0 as numbers.
const FORMATS = {
  count: (value) => value.toLocaleString("en"),
  number: (value) => value.toFixed(Math.abs(value) < 100 ? 2 : 0),
  share: (value) => `${Math.round(100 * value)}%`,
  p: (log) => log <= LEAST_LOG_P ? `<1e${LEAST_LOG_P}` : log < -3 ? (10 ** log).toExponential(1) : (10 ** log).toFixed(3),
};
const alphabet = new Intl.Collator("en", { numeric: true });
const simple = (text) => text.toLowerCase().replaceAll("_", " ").trim();

// Returns the `rows` that a search finds, the `part` that it names, and the words that are `missing`.
// The text may be part of one name, or a list of whole names. A group's name chooses that group, unless a gene has it too.
function searchRows(table, rowsOf, part, text) {
  const names = table.columns.filter(({ kind }) => kind === "gene" || kind === "name"), hits = table.columns.find(({ kind }) => kind === "genes");
  const whole = (word, rows) => rows.filter((row) =>
    names.some(({ values }) => simple(values[row]) === word) || hits?.values[row].split(", ").some((gene) => simple(gene) === word));
  const partNamed = (word) => whole(word, rowsOf(part)).length ? -1 : table.parts.findIndex(({ name }) => simple(name) === word);
  const phrase = simple(text), named = phrase ? partNamed(phrase) : part;
  if (named >= 0) return { rows: rowsOf(named), part: named, missing: [] };
  const partly = rowsOf(part).filter((row) => names.some(({ values }) => simple(values[row]).includes(phrase)));
  if (partly.length) return { rows: [...new Set([...whole(phrase, rowsOf(part)), ...partly])], part, missing: [] };

  const words = [...new Set(text.split(/[\s,;]+/).filter(Boolean))], groups = words.map((word) => partNamed(simple(word)));
  const chosen = groups.find((group) => group >= 0) ?? part, rows = rowsOf(chosen), genes = words.filter((_, i) => groups[i] < 0);
  const found = genes.map((gene) => whole(simple(gene), rows));
  return { rows: genes.length ? [...new Set(found.flat())] : rows, part: chosen, missing: genes.filter((_, i) => !found[i].length) };
}

class TableBrowser {
  // `onGene(name, table, asked)` is called with the gene that the reader picks; `follows` also picks the first row.
  constructor(root, tables, onGene, follows) {
    Object.assign(this, { root, tables, onGene, follows, box: find(".search", root), menu: find(".choice select", root) });
    find(".which", root).onchange = (event) => this.open(event.target.selectedIndex);
    this.menu.onchange = () => {
      this.part = this.menu.selectedIndex;
      if (this.named) this.box.value = "";
      this.select();
    };
    this.box.oninput = () => this.select();
    find(".previous", root).onclick = () => this.turn(this.page - 1);
    find(".next", root).onclick = () => this.turn(this.page + 1);
    find(".download", root).onclick = () => this.download();
    this.open(0);
  }

  open(index, search = "") {
    const table = this.table = this.tables[index];
    this.sorted = this.chosen = null;
    this.part = 0;
    this.box.value = search;
    find(".which", this.root).selectedIndex = index;
    find(".choice", this.root).hidden = table.parts.length < 2;
    find(".choice span", this.root).textContent = table.choice;
    this.menu.replaceChildren(...table.parts.map(({ name }) => new Option(name)));
    this.heads = table.columns.map((column) => element("th", { className: TEXTS.has(column.kind) ? "" : "number", title: column.help },
      element("button", { onclick: () => this.sort(column) }, column.name)));
    find("thead", this.root).replaceChildren(element("tr", {}, ...this.heads));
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
    const { table } = this, every = [...table.part_of.keys()];
    const rowsOf = (part) => table.parts[part].is_all ? [...every] : every.filter((row) => table.part_of[row] === part);
    const { rows, part, missing } = searchRows(table, rowsOf, this.part, this.box.value);
    this.rows = rows;
    this.named = part !== this.part;
    this.menu.selectedIndex = part;
    find(".about", this.root).textContent = table.parts[part].note;
    Object.assign(find(".missing", this.root), { hidden: !missing.length, textContent: `Not among the rows on this page: ${missing.join(", ")}.` });
    if (this.sorted) {
      const { column: { values, kind }, sign } = this.sorted;
      const order = TEXTS.has(kind) ? alphabet.compare : (a, b) => a - b;
      rows.sort((a, b) => (values[a] === null) - (values[b] === null) || sign * order(values[a], values[b]));
    }
    this.turn(0);
    if (this.follows && rows.length && rows[0] !== this.chosen) this.pick(rows[0], false);
  }

  turn(page) {
    this.page = page;
    const start = page * PAGE_ROWS, rows = this.rows.slice(start, start + PAGE_ROWS), end = start + rows.length;
    this.lines = new Map(rows.map((row) => [row, element("tr",
      { className: row === this.chosen ? "chosen" : "", onclick: this.follows ? () => this.pick(row, true) : null },
      ...this.table.columns.map((column) => this.cell(column, column.values[row])))]));
    find("tbody", this.root).replaceChildren(...this.lines.values());
    find(".place", this.root).textContent = rows.length ? `${start + 1}–${end} of ${FORMATS.count(this.rows.length)}` : "No rows match";
    find(".previous", this.root).disabled = page === 0;
    find(".next", this.root).disabled = end === this.rows.length;
  }

  cell({ kind, name }, value) {
    if (kind === "gene") return element("td", {}, element("button", {}, value));
    if (kind === "genes") {
      const links = value.split(", ").filter(Boolean).map((gene) => element("button", { onclick: () => this.onGene(gene, this.table, true) }, gene));
      return element("td", { className: "genes" }, ...links.flatMap((link) => [link, " "]));
    }
    // A long name may break after an underscore, and nowhere else within a word.
    if (TEXTS.has(kind)) return element("td", {}, ...value.split(/(?<=_)/).flatMap((piece) => [piece, element("wbr")]));
    const significant = name === "Adjusted p" && value !== null && 10 ** value <= DATA.alpha;
    return element("td", { className: significant ? "number significant" : "number" }, value === null ? "–" : FORMATS[kind](value));
  }

  pick(row, asked) {
    this.chosen = row;
    this.lines.forEach((line, each) => line.classList.toggle("chosen", each === row));
    this.onGene(this.table.columns[0].values[row], this.table, asked, row);
  }

  download() {
    // A spreadsheet would run text that starts like a formula, and read a p-value below its range as 0.
    const field = (value) => typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : value ?? "";
    const number = (log) => log === null ? null : Number((10 ** Math.max(log, LEAST_LOG_P)).toPrecision(4));
    const columns = this.table.columns.flatMap(({ name, kind, values }) => kind !== "p" ? [{ name, values }]
      : [{ name, values: values.map(number) }, ...name === "p" ? [{ name: "log10 p", values }] : []]);
    const { title, parts, part_of, choice } = this.table, part = parts[this.menu.selectedIndex];
    if (choice && !columns.some(({ name }) => name === choice)) columns.push({ name: choice, values: part_of.map((each) => parts[each].name) });
    const lines = [columns.map((column) => column.name), ...this.rows.map((row) => columns.map((column) => column.values[row]))];
    const file = new Blob(["\ufeff", ...lines.map((line) => `${line.map(field).join(",")}\r\n`)], { type: "text/csv" });
    download(file, `${title}${part.is_all ? "" : `, ${part.name}`}.csv`);
  }
}
