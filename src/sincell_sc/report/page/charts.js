// The figures of the evidence, and of one gene.

async function drawEvidence(target, { series, marks, axis, count }) {
  const values = await Promise.all(series.map(async (each) => Array.from(await unpack(each.values)).filter(Number.isFinite)));
  const all = [0, ...values.flat(), ...(marks ? Object.values(marks) : [1])];
  const low = Math.min(...all), high = Math.max(...all), size = (high - low) / 60;
  const traces = series.map((each, i) => ({
    type: "histogram", x: values[i], name: each.name, opacity: 0.85, marker: { color: each.isNull ? MUTED : BLUE },
    xbins: { start: low - size / 2, end: high + size, size }, hovertemplate: "%{y} near %{x:.2f}",
  }));
  const mark = (x, name, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line, name, showlegend: true, opacity: 1 });
  await draw(target, traces, {
    barmode: "overlay",
    showlegend: true,
    xaxis: { title: { text: axis }, range: [low - size, high + 2 * size] },
    yaxis: { title: { text: count } },
    shapes: marks ? [mark(marks.needed, "Least effect", { color: INK, width: 1, dash: "dot" }), mark(marks.observed, "These data", { color: BLUE, width: 3 })] : [],
  });
}

async function trendFigure(profile, gene) {
  const time = await unpack(profile.time), n = time.length / profile.names.length;
  const fitted = await Promise.all(profile.values.map(unpack));
  const dots = profile.dots[gene] ? await unpack(profile.dots[gene]) : [], nDots = dots.length / 3;
  // Counts go on the scale of log(1 + y), so that zeros have a place.
  const scaled = profile.unit === "Count" ? Math.log1p : (value) => value;
  let top = 0;
  const layers = profile.names.map((name, curve) => {
    const x = Array.from(time.subarray(curve * n, (curve + 1) * n)), start = gene * time.length + curve * n;
    const [mean, low, high] = fitted.map((values) => Array.from(values.subarray(start, start + n), scaled));
    const own = Array.from({ length: nDots }, (_, i) => i).filter((i) => dots[i] === curve);
    const y = own.map((i) => scaled(dots[2 * nDots + i])), color = profile.palette[curve];
    top = Math.max(top, ...y, ...mean.map((value) => 1.2 * value || 0));
    const shared = { legendgroup: String(curve), showlegend: false, hoverinfo: "skip", mode: "lines" };
    return [
      { ...shared, x: own.map((i) => dots[nDots + i]), y, mode: "markers", marker: { color, size: 4, opacity: 0.35 } },
      { ...shared, x: [...x, ...[...x].reverse()], y: [...high, ...low.reverse()], fill: "toself", fillcolor: `${color}33`, line: { width: 0 } },
      { ...shared, x, y: mean, name: plain(name), showlegend: true, line: { color, width: 3 } },
    ];
  });
  if (!top) return { note: "This gene has too few counts for a trend." };
  const ticks = top < 1 ? [0, 0.01, 0.1, 0.2, 0.5, 1] : [0, 1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5, 1e6];
  return {
    traces: [0, 1, 2].flatMap((depth) => layers.map((layer) => layer[depth])),
    layout: {
      showlegend: true,
      xaxis: { title: { text: "Pseudotime" } },
      yaxis: { title: { text: profile.unit }, range: [-0.03 * top, 1.05 * top], ...(profile.unit === "Count" && { tickvals: ticks.map(scaled), ticktext: ticks.map(String) }) },
    },
    note: `The fitted mean with its 95% band.${nDots ? ` Dots are ${nDots} cells, scaled to one sequencing depth.` : ""}`,
  };
}

async function groupFigure(profile, gene) {
  const n = profile.names.length, x = profile.names.map((_, i) => i);
  const [means, shares] = (await Promise.all(profile.values.map(unpack))).map((values) => Array.from(values.subarray(gene * n, (gene + 1) * n)));
  return {
    traces: [{
      type: "bar", x, y: means, marker: { color: profile.palette }, textposition: "outside", cliponaxis: false,
      text: shares.map((share) => `${Math.round(100 * share)}%`),
      hoverinfo: "text", hovertext: x.map((i) => `${plain(profile.names[i])}: ${rounded(means[i])}`),
    }],
    layout: {
      xaxis: { title: { text: plain(profile.column) }, tickvals: x, ticktext: profile.names.map(plain), ticklabeloverflow: "allow" },
      yaxis: { title: { text: "Mean expression" } },
    },
    note: "The mean over all cells of each group, and the share of them in which the gene was detected.",
  };
}

function showGene(name, profile, map) {
  schedule(async () => {
    const gene = profile ? (await unpackJson(profile.genes)).indexOf(name) : -1;
    const figure = gene < 0
      ? { note: "This page has no figure of this gene: it is far down the table, its name is not unique, or its values are gone." }
      : await (profile.kind === "trends" ? trendFigure : groupFigure)(profile, gene);
    find("#profile-name").textContent = name;
    find("#profile-note").textContent = figure.note;
    find("#profile-chart").hidden = !figure.traces;
    Object.assign(find("#paint"), {
      hidden: !map?.genes.has(name),
      onclick: () => { map.paint(map.genes.get(name)); find("#cells").scrollIntoView(); },
    });
    if (figure.traces) await draw(find("#profile-chart"), figure.traces, figure.layout);
  });
}
