// One picture of the cells, on the page or in a file.

const MOST_ROUND_CELLS = 20000, MOST_MOVING_CELLS = 15000, LONGEST_LABEL = 32;
const STROKES = {
  solid: { color: INK, width: 1.8, dash: [] },
  gap: { color: INK, width: 1.8, dash: [2, 4] },
  weak: { color: WEAK, width: 1.4, dash: [7, 5] },
};

// `scene` has the `view`, its `axes`, `bounds` and `edges`, the `shading` and whether to draw it `withLines`.
// Returns where the cells and the labels lie.
function paintScene(context, scene, camera, width, height, moving = false) {
  const { view, axes, edges, shading, withLines } = scene, project = camera.projection(width, height), [x, y] = project(axes);
  const lines = withLines ? view.lines.map((line) => ({ ...line, pixels: project(line.points) })) : [];
  context.beginPath();
  context.rect(0, 0, width, height);
  context.clip();
  context.lineJoin = "round";
  if (camera.solid) paintBox(context, project, scene.bounds);
  if (withLines && edges) {
    const n = edges.length / 2;
    stroke(context, { color: MUTED, width: 0.7, dash: [] }, () => {
      for (let i = 0; i < n; i++) { context.moveTo(x[edges[i]], y[edges[i]]); context.lineTo(x[edges[n + i]], y[edges[n + i]]); }
    });
  }
  const radius = Math.min(4.5, Math.max(0.8, 0.11 * Math.sqrt(width * height * camera.zoom / x.length)));
  paintCells(context, x, y, shading, radius, moving ? MOST_MOVING_CELLS : x.length);
  for (const line of lines) paintLine(context, line);

  const size = width < 500 ? 11 : 13, font = (mark) => `${mark.faint ? 400 : 600} ${size - Boolean(mark.faint)}px ${FONT}`;
  const marks = (withLines ? view.marks : []).map((mark) => {
    const [[left], [top]] = project(mark.point.map((value) => [value])), letters = [...mark.label];
    const text = letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : mark.label;
    context.font = font(mark);
    return { ...mark, text, x: left, y: top, width: context.measureText(text).width + 6, height: size + 5 };
  });
  const covered = marks.length && coverage((add) => {
    for (const cell of shading.order) { add(x[cell] - radius, y[cell] - radius); add(x[cell] + radius, y[cell] + radius); }
    for (const { pixels } of lines) pixels[0].forEach((left, i) => add(left, pixels[1][i]));
  }, width, height);
  const labels = placeLabels(marks, covered, width, height);
  for (const label of labels) paintLabel(context, label, font(label));
  for (const mark of marks) if (mark.isRoot) paintRing(context, mark.x, mark.y, "white");
  return { x, y, labels };
}

function stroke(context, { color, width, dash }, trace) {
  Object.assign(context, { strokeStyle: color, lineWidth: width });
  context.setLineDash(dash);
  context.beginPath();
  trace();
  context.stroke();
}

// The cells are in random order, so the first `most` are a fair sample.
function paintCells(context, x, y, { order, fills }, radius, most) {
  context.globalAlpha = 0.85;
  for (const cell of order) {
    if (cell >= most) continue;
    context.fillStyle = fills[cell];
    if (x.length > MOST_ROUND_CELLS) context.fillRect(x[cell] - radius, y[cell] - radius, 2 * radius, 2 * radius);
    else { context.beginPath(); context.arc(x[cell], y[cell], radius, 0, 2 * Math.PI); context.fill(); }
  }
  context.globalAlpha = 1;
}

function paintLine(context, { pixels: [x, y], style, arrows }) {
  stroke(context, STROKES[style], () => x.forEach((left, i) => context.lineTo(left, y[i])));
  for (const end of arrows) {
    const back = end ? Math.max(0, end - 3) : Math.min(3, x.length - 1), angle = Math.atan2(y[end] - y[back], x[end] - x[back]);
    context.fillStyle = STROKES[style].color;
    context.beginPath();
    for (const turn of [0, 2.3, -2.3]) context.lineTo(x[end] + 7 * Math.cos(angle + turn), y[end] + 7 * Math.sin(angle + turn));
    context.fill();
  }
}

function paintBox(context, project, bounds) {
  const corners = [...Array(8).keys()], [x, y] = project(bounds.map((ends, axis) => corners.map((corner) => ends[corner >> axis & 1])));
  stroke(context, { color: FAINT, width: 1, dash: [] }, () => {
    for (const corner of corners) for (const bit of [1, 2, 4]) {
      if (!(corner & bit)) { context.moveTo(x[corner], y[corner]); context.lineTo(x[corner | bit], y[corner | bit]); }
    }
  });
}

function paintRing(context, x, y, fill) {
  stroke(context, { color: INK, width: 3.5, dash: [] }, () => context.arc(x, y, 6, 0, 2 * Math.PI));
  context.fillStyle = fill;
  context.fill();
}

function paintLabel(context, { text, x, y, left, top, width, height, gap, faint }, font) {
  if (gap > LABEL_GAPS[0]) {
    stroke(context, { color: WEAK, width: 0.7, dash: [] }, () => {
      context.moveTo(x, y);
      context.lineTo(Math.max(left, Math.min(left + width, x)), Math.max(top, Math.min(top + height, y)));
    });
  }
  context.setLineDash([]);
  Object.assign(context, { font, textAlign: "center", textBaseline: "middle", strokeStyle: "white", lineWidth: 3, fillStyle: faint ? WEAK : INK });
  context.strokeText(text, left + width / 2, top + height / 2);
  context.fillText(text, left + width / 2, top + height / 2);
}
