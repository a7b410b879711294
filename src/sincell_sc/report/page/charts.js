// The figures of the sections, and of one gene.

const UNITS = { Count: "Counts per cell", Expression: "Log expression", Score: "Score" };
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];

// Nothing can be dragged, so that a finger on a figure scrolls the page.
function draw(target, { traces, layout }) {
  const axis = { zeroline: false, showgrid: false, showline: true, linecolor: MUTED, ticks: "outside", automargin: true, fixedrange: true };
  return Plotly.react(target, traces, {
    font: { family: FONT, size: 12, color: INK },
    margin: { l: 50, r: 14, t: 30, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    dragmode: false,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { responsive: true, displayModeBar: false, showTips: false });
}

// An axis with one row for each name, from the top.
const rowAxis = (names) => ({
  tickvals: [...names.keys()], ticktext: names.map(plain), range: [names.length - 0.5, -0.5], ticks: "", showline: false, ticklabeloverflow: "allow",
});

async function drawChart(target, chart) {
  const figure = await { histogram: histogramFigure, timeline: timelineFigure, samples: samplesFigure, score: (score) => trendFigure(score, 0) }[chart.kind](chart);
  if (figure.height) target.style.height = `${figure.height}px`;
  await draw(target, figure);
  find(".save", target.parentElement).onclick = () => schedule(() => saveChart(target, chart.title, chart.note));
}

async function histogramFigure({ series, marks, axis, count }) {
  const values = await Promise.all(series.map(async (each) => Array.from(await unpack(each.values)).filter(Number.isFinite)));
  const all = [0, ...values.flat(), ...(marks ? Object.values(marks) : [1])];
  const low = Math.min(...all), high = Math.max(...all), size = (high - low) / 60;
  const traces = series.map((each, i) => ({
    type: "histogram", x: values[i], name: each.name, opacity: 0.85, marker: { color: each.isNull ? MUTED : INK },
    xbins: { start: low - size / 2, end: high + size, size }, hovertemplate: "%{y} near %{x:.2f}",
  }));
  const mark = (x, name, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line, name, showlegend: true, opacity: 1 });
  const layout = {
    barmode: "overlay",
    showlegend: true,
    xaxis: { title: { text: axis }, range: [low - size, high + 2 * size] },
    yaxis: { title: { text: count } },
    shapes: [
      mark(marks?.needed, "Least effect", { color: INK, width: 1, dash: "dot" }), mark(marks?.observed, "These data", { color: INK, width: 3 }),
    ].filter(({ x0 }) => x0 !== undefined),
  };
  return { traces, layout };
}

const rowsHeight = (n, step) => 80 + step * n;
const errorBars = (time, low, high, color) => ({ array: high.map((end, i) => end - time[i]), arrayminus: low.map((end, i) => time[i] - end), color, width: 0, visible: low.some(Number.isFinite) });

function timelineFigure({ names, on, time, low, high, span, forks, color }) {
  const traces = [true, false].map((isOn) => {
    const y = [...names.keys()].filter((row) => on[row] === isOn), [x, from, to] = [time, low, high].map((values) => y.map((row) => values[row]));
    return {
      x, y, mode: "markers", name: isOn ? "Turns on" : "Turns off", error_x: errorBars(x, from, to, color), hovertemplate: "%{x:.3g}<extra></extra>",
      marker: { size: 10, symbol: isOn ? "triangle-up" : "triangle-down", color: isOn ? color : "white", line: { color, width: 1.5 } },
    };
  });
  const shapes = forks.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: MUTED, width: 1, dash: "dash" } }));
  const layout = { showlegend: true, shapes, xaxis: { title: { text: "Pseudotime" }, range: span }, yaxis: { ...rowAxis(names), showgrid: true } };
  return { traces, layout, height: rowsHeight(names.length, 17) };
}

function samplesFigure({ names, series }) {
  const traces = series.map(({ name, color, rows, shares, samples }, i) => ({
    x: shares, y: rows.map((row) => row + 0.6 * ((i + 0.5) / series.length - 0.5)), name: plain(name), mode: "markers",
    marker: { color, size: 9, opacity: 0.8 }, hovertext: samples.map(plain), hoverinfo: "text+x",
  }));
  const short = names.map((name) => name.length > 24 && name.includes(" + ") ? `Shared by ${name.split(" + ").length} lineages` : name);
  const layout = { showlegend: true, xaxis: { title: { text: "Share of the sample's cells" }, tickformat: ".0%", rangemode: "tozero" }, yaxis: rowAxis(short) };
  return { traces, layout, height: rowsHeight(names.length, 48) };
}

async function switchFigure(profile, gene) {
  const [genes, lineages, time, low, high, levels] = await Promise.all([...profile.columns, ...profile.times, profile.values].map(unpack));
  const n = levels.length / genes.length, rows = [...genes.keys()].filter((row) => genes[row] === gene);
  if (!rows.length) return { note: "This gene has no switch." };
  const traces = rows.flatMap((row, i) => {
    const lineage = lineages[row], [start, end] = profile.spans[lineage], color = profile.palette[lineage];
    const own = Array.from(levels.subarray(row * n, (row + 1) * n)), least = Math.min(...own), range = Math.max(...own) - least || 1;
    const y = own.map((level) => (level - least) / range), at = Math.round((time[row] - start) / (end - start) * (n - 1));
    const shared = { legendgroup: String(lineage), hoverinfo: "skip" }, isFirst = !rows.slice(0, i).some((other) => lineages[other] === lineage);
    return [
      { ...shared, x: y.map((_, step) => start + (end - start) * step / (n - 1)), y, mode: "lines", line: { color, width: 2 }, name: plain(profile.names[lineage]), showlegend: isFirst },
      { ...shared, x: [time[row]], y: [y[at]], mode: "markers", marker: { color, size: 10 }, error_x: errorBars([time[row]], [low[row]], [high[row]], color), showlegend: false },
    ];
  });
  return {
    traces,
    layout: { showlegend: true, xaxis: { title: { text: "Pseudotime" } }, yaxis: { title: { text: "Level, from lowest (0) to highest (1)" } } },
    note: `The gene on each lineage where it switches. A dot is a switch${profile.level ? `, with its ${Math.round(100 * profile.level)}% interval` : ""}.`,
  };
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
      { ...shared, x, y: mean, name: plain(name), showlegend: true, line: { color, width: 3, dash: DASHES[profile.dashes[curve] % DASHES.length] } },
    ];
  });
  const isScore = profile.unit === "Score";
  if (!top && !isScore) return { note: "This gene has too few counts for a trend." };
  const ticks = top < 1 ? [0, 0.01, 0.1, 0.2, 0.5, 1] : [0, 1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5, 1e6];
  return {
    traces: [0, 1, 2].flatMap((depth) => layers.map((layer) => layer[depth])),
    layout: {
      showlegend: true,
      xaxis: { title: { text: "Pseudotime" } },
      yaxis: { title: { text: UNITS[profile.unit] }, ...(!isScore && { range: [-0.03 * top, 1.05 * top] }), ...(profile.unit === "Count" && { tickvals: ticks.map(scaled), ticktext: ticks.map(String) }) },
    },
    note: `The fitted mean with its 95% band.${nDots ? ` Dots are ${nDots} cells, scaled to one sequencing depth.` : ""}`,
  };
}

async function groupFigure(profile, gene) {
  const n = profile.names.length, y = [...profile.names.keys()];
  const [means, shares] = (await Promise.all(profile.values.map(unpack))).map((values) => Array.from(values.subarray(gene * n, (gene + 1) * n)));
  return {
    traces: [{
      type: "bar", orientation: "h", x: means, y, marker: { color: profile.palette }, textposition: "outside", cliponaxis: false,
      text: shares.map((share) => `in ${Math.round(100 * share)}%`),
      hoverinfo: "text", hovertext: y.map((i) => `${plain(profile.names[i])}: ${rounded(means[i])}`),
    }],
    layout: { margin: { l: 10, r: 60, t: 10, b: 40 }, xaxis: { title: { text: `Mean ${profile.unit}` } }, yaxis: rowAxis(profile.names) },
    height: Math.max(220, 70 + (n > 12 ? 18 : 34) * n),
    note: `The mean over all cells of each group in “${profile.column}”, and the share of them in which the gene was detected.`,
  };
}

function showGene(name, profile) {
  schedule(async () => {
    const gene = profile ? (await unpackJson(profile.genes)).indexOf(name) : -1, target = find("#profile-chart"), color = cellMap?.genes.get(name);
    const figure = gene < 0
      ? { note: "This page has no figure of this gene: it is far down the table, its name is not unique, or its values are gone." }
      : await { trends: trendFigure, groups: groupFigure, switches: switchFigure }[profile.kind](profile, gene);
    const title = find("#profile-name").textContent = color?.symbol ?? name;
    find("#profile-note").textContent = figure.note;
    target.hidden = !figure.traces;
    Object.assign(find("#paint"), { hidden: !color, onclick: () => { cellMap.paint(color); find("#cells").scrollIntoView(); } });
    Object.assign(find("#profile-save"), { hidden: !figure.traces, onclick: () => schedule(() => saveChart(target, title, figure.note)) });
    if (!figure.traces) return;
    target.style.height = figure.height ? `${figure.height}px` : "";
    await draw(target, { ...figure, layout: { ...figure.layout, height: target.clientHeight } });
  });
}
