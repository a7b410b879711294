// The colour of each cell, and the key to those colours.

const RAMPS = {
  number: ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"],
  gene: ["#dcdcdc", "#f4a582", "#d6304a", "#67001f"],
  probability: ["#e4e4e4", "#9e9ac8", "#3f007d"],
};
const RAMP_STEPS = 64;

function rampColors(stops) {
  const channel = (stop, i) => parseInt(stop.slice(1 + 2 * i, 3 + 2 * i), 16);
  return Array.from({ length: RAMP_STEPS }, (_, step) => {
    const at = step / (RAMP_STEPS - 1) * (stops.length - 1), below = Math.min(Math.floor(at), stops.length - 2), share = at - below;
    return `rgb(${[0, 1, 2].map((i) => Math.round((1 - share) * channel(stops[below], i) + share * channel(stops[below + 1], i)))})`;
  });
}

// Returns each cell's fill, the `order` in which the visible ones are painted, and the `entries` or `scale` of the key.
// Cells without a value lie beneath in grey.
function shade(color, values, hidden) {
  const cells = [...values.keys()];
  if (!color) return { order: cells, fills: cells.map(() => MUTED), entries: [] };
  const has = color.groups ? (cell) => values[cell] >= 0 : (cell) => !Number.isNaN(values[cell]);
  const known = cells.filter(has), missing = cells.filter((cell) => !has(cell));
  const entries = missing.length ? [{ code: -1, name: color.missing ?? "no value", fill: color.groups ? FAINT : MUTED }] : [];
  const beneath = hidden.has(-1) ? [] : missing;
  if (color.groups) {
    entries.unshift(...color.groups.map((name, code) => ({ code, name, fill: color.palette[code] })));
    const fills = cells.map((cell) => color.palette[values[cell]] ?? FAINT);
    return { order: [...beneath, ...known.filter((cell) => !hidden.has(values[cell]))], fills, entries };
  }
  const kind = color.ramp ?? "gene", stops = RAMPS[kind], ramp = rampColors(stops);
  const [low, high] = color.range, slack = 0.01 * (high - low); // the values are rounded
  const step = (value) => Math.max(0, Math.min(RAMP_STEPS - 1, Math.round((value - low) / (high - low || 1) * (RAMP_STEPS - 1))));
  const beyond = (test, sign) => known.some((cell) => test(values[cell])) ? sign : "";
  const ends = [beyond((value) => value < low - slack, "≤ ") + rounded(low), beyond((value) => value > high + slack, "≥ ") + rounded(high)];
  if (kind === "gene") known.sort((a, b) => (values[a] > low) - (values[b] > low));
  return { order: [...beneath, ...known], fills: cells.map((cell) => has(cell) ? ramp[step(values[cell])] : MUTED), entries, scale: known.length ? { stops, ends } : null };
}

const keyTitle = (color) => color ? `${color.symbol ?? color.name}${color.unit ? ` (${color.unit})` : ""}` : "";

function legendElements(color, { entries, scale }, hidden, toggle) {
  const filled = (className, background) => element("i", { className, style: `background: ${background}` });
  const bar = scale && element("span", { className: "scale" }, scale.ends[0], filled("ramp", `linear-gradient(to right, ${scale.stops})`), scale.ends[1]);
  const buttons = entries.map(({ code, name, fill }) => {
    const button = element("button", { ariaPressed: String(!hidden.has(code)), title: "Hide or show these cells" }, filled("swatch", fill), name);
    button.onclick = () => { button.ariaPressed = String(toggle(code)); };
    return button;
  });
  return [element("b", {}, keyTitle(color)), ...bar ? [bar] : [], ...buttons];
}

// The same key as a block of a saved picture.
function legendBlock(color, { entries, scale }, hidden, width) {
  const context = element("canvas").getContext("2d"), font = context.font = `12px ${FONT}`, step = 18, barWidth = 120;
  const items = [
    { text: `${keyTitle(color)}${color ? ":" : ""}` },
    ...scale ? [{ text: scale.ends[0] }, { stops: scale.stops, text: "" }, { text: scale.ends[1] }] : [],
    ...entries.map(({ code, name, fill }) => ({ fill, text: hidden.has(code) ? `${name} (hidden)` : name })),
  ];
  let left = 0, top = step / 2;
  for (const item of items) {
    const size = (item.stops ? barWidth : context.measureText(item.text).width) + (item.fill ? 22 : 8);
    if (left && left + size > width) { left = 0; top += step; }
    Object.assign(item, { left, top });
    left += size;
  }
  return {
    height: top + step,
    paint(target) {
      Object.assign(target, { font, textBaseline: "middle" });
      for (const { text, fill, stops, left, top } of items) {
        if (stops) rampColors(stops).forEach((shade, i) => { target.fillStyle = shade; target.fillRect(left + i * barWidth / RAMP_STEPS, top - 5, 3, 10); });
        if (fill) { target.fillStyle = fill; target.beginPath(); target.arc(left + 5, top, 5, 0, 2 * Math.PI); target.fill(); }
        target.fillStyle = INK;
        target.fillText(text, left + (fill ? 14 : 0), top);
      }
    },
  };
}
