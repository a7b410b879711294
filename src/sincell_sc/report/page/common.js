// Unpacking the data, and what all figures share. Users' text enters the page only as textContent or through plain().

const DATA = JSON.parse(document.getElementById("data").textContent);
const INK = "#222222", MUTED = "#9a9a9a", FAINT = "#d4d4d4", BLUE = "#0072B2";

const find = (selector, within = document) => within.querySelector(selector);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// plotly reads tags and %{...} in its labels.
const plain = (text) => String(text).replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const rounded = (value) => Number.isInteger(value) ? String(value) : Number.isFinite(value) ? String(+value.toPrecision(3)) : "–";

function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

function remembered(compute) {
  const known = new Map();
  return (text) => known.get(text) ?? known.set(text, compute(text)).get(text);
}

const unpackJson = remembered((text) => inflate(text).json());

const unpack = remembered(async (text) => {
  const planes = new Uint8Array(await inflate(text).arrayBuffer());
  const n = planes.length / 4, bytes = new Uint8Array(planes.length);
  for (let place = 0; place < 4; place++) for (let i = 0; i < n; i++) bytes[4 * i + place] = planes[place * n + i];
  return new Float32Array(bytes.buffer);
});

function draw(target, traces, layout, buttons = []) {
  const axis = { zeroline: false, showgrid: false, showline: true, linecolor: MUTED, ticks: "outside", automargin: true };
  return Plotly.react(target, traces, {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { l: 50, r: 10, t: 30, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    scrollZoom: "gl3d",
    modeBarButtons: [[...buttons, "toImage"]],
    toImageButtonOptions: { scale: 3, width: null, height: null, filename: target.id || "figure" },
  });
}

// Steps run one after another, so that quick clicks end on the last choice. The body says whether any is pending.
let queue = Promise.resolve(), pending = 0;
function schedule(step) {
  pending++;
  document.body.ariaBusy = "true";
  queue = queue.then(step).catch((error) => {
    Object.assign(find("#failure"), { hidden: false, textContent: `A figure could not be drawn (${error}). Try a current browser.` });
    console.error(error);
  }).finally(() => { document.body.ariaBusy = String(--pending > 0); });
}
