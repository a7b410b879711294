// Saved pictures. Each carries the verdict, since it travels without the page.

const SAVED_SCALE = 3, SAVED_MARGIN = 14;

function wrapped(context, text, width) {
  const lines = [""];
  for (const word of text.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`.trim();
    if (lines.at(-1) && context.measureText(longer).width > width) lines.push(word);
    else lines[lines.length - 1] = longer;
  }
  return lines;
}

// A block has a height, and paints itself from its own top left corner.
function textBlock(text, width, size, weight = 400) {
  const context = element("canvas").getContext("2d"), font = context.font = `${weight} ${size}px ${FONT}`;
  const lines = wrapped(context, text, width), step = 1.35 * size;
  return {
    height: lines.length * step + 4,
    paint(target) {
      Object.assign(target, { font, fillStyle: INK, textBaseline: "top", textAlign: "left" });
      lines.forEach((line, i) => target.fillText(line, 0, i * step));
    },
  };
}

async function savePicture(name, width, figure, note) {
  const blocks = [textBlock(DATA.caption, width, 15, 600), ...figure, textBlock(note, width, 11)];
  const height = blocks.reduce((sum, block) => sum + block.height, 0);
  const canvas = element("canvas", { width: SAVED_SCALE * (width + 2 * SAVED_MARGIN), height: SAVED_SCALE * (height + 2 * SAVED_MARGIN) });
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.scale(SAVED_SCALE, SAVED_SCALE);
  context.translate(SAVED_MARGIN, SAVED_MARGIN);
  for (const block of blocks) {
    context.save();
    block.paint(context);
    context.restore();
    context.translate(0, block.height);
  }
  download(await new Promise((done) => canvas.toBlob(done)), `${name}.png`);
}

async function saveChart(target, title, note) {
  const width = 680, height = target.clientHeight;
  const image = element("img", { src: await Plotly.toImage(target, { width, height, scale: SAVED_SCALE }) });
  await image.decode();
  await savePicture(title, width, [textBlock(title, width, 13), { height, paint: (context) => context.drawImage(image, 0, 0, width, height) }], note);
}
