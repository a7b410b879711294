// Wires the parts together.

schedule(async () => {
  const map = DATA.cells && new CellMap(DATA.cells);
  document.querySelectorAll(".chart").forEach((target, i) => schedule(() => drawEvidence(target, DATA.charts[i])));
  const tables = await unpackJson(DATA.tables);
  const genes = tables.genes.length
    && new TableBrowser(find("#genes-browser"), tables.genes, (name, table) => showGene(name, DATA.profiles[table.profile], map), true);

  // A gene of a set opens in the table that the set was tested in.
  const lookUp = (name, { source }) => {
    genes.open(tables.genes.findIndex((table) => table.title === source));
    genes.search(name);
    const row = genes.table.columns[0].values.indexOf(name);
    if (row >= 0) genes.pick(row);
    else showGene(name, DATA.profiles[genes.table.profile], map);
    find("#genes").scrollIntoView();
  };
  if (tables.sets.length) new TableBrowser(find("#sets-browser"), tables.sets, lookUp, false);
});
