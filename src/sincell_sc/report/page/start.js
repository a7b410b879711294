// Wires the parts together.

let cellMap = null;

async function copyMethods() {
  const text = [...document.querySelectorAll("#paragraph :is(p, li)")].map((part) => part.textContent).join("\n\n");
  try {
    await navigator.clipboard.writeText(text);
    find("#copied").textContent = "Copied, with the references.";
  } catch { // a page that is served without encryption has no clipboard
    getSelection().selectAllChildren(find("#paragraph"));
    find("#copied").textContent = document.execCommand("copy") ? "Copied, with the references." : "Press Ctrl+C to copy the selection.";
  }
}
find("#copy").onclick = copyMethods;

schedule(async () => {
  cellMap = DATA.cells && new CellMap(DATA.cells);
  document.querySelectorAll(".chart").forEach((target, i) => schedule(() => drawChart(target, DATA.charts[i])));
  const tables = await unpackJson(DATA.tables);
  const show = (name, table, asked) => {
    showGene(name, DATA.profiles[table.profile]);
    if (asked) schedule(() => find("#profile").scrollIntoView({ block: "nearest" }));
  };
  const genes = tables.genes.length && new TableBrowser(find("#genes-browser"), tables.genes, show, true);

  // A gene of a set opens in the table that the set was tested in.
  const lookUp = (name, { source }) => {
    const index = tables.genes.findIndex((table) => table.title === source);
    if (index < 0) {
      cellMap?.search(name);
      return find("#cells")?.scrollIntoView();
    }
    genes.open(index, name);
    if (!genes.rows.length) show(name, genes.table, false);
    find("#genes").scrollIntoView();
  };
  if (tables.sets.length) new TableBrowser(find("#sets-browser"), tables.sets, lookUp, false);
});
