// Unpacking the data, and what all figures share. Users' text enters the page only as textContent or through plain().

const DATA = JSON.parse(document.getElementById("data").textContent);
const INK = "#222222", WEAK = "#5c5c5c", MUTED = "#9a9a9a", FAINT = "#d4d4d4", FONT = "system-ui, sans-serif";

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

function download(file, name) {
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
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
