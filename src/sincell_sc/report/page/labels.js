// Places for the map's labels, where they cover no other label and few cells.

const COVERING = 12; // pixels further from its point that a label goes to uncover one square of the grid
const GRID = 4, LABEL_GAPS = [8, 20, 38, 64, 100], LABEL_DIRECTIONS = 16;

// Returns a function that counts the squares of a grid, within a box, that hold any of the `points`.
function coverage(points, width, height) {
  const columns = Math.ceil(width / GRID) + 2, rows = Math.ceil(height / GRID) + 2, sums = new Int32Array(columns * rows);
  const square = (pixel) => Math.floor(pixel / GRID);
  points((x, y) => {
    if (x >= 0 && x < width && y >= 0 && y < height) sums[(square(y) + 1) * columns + square(x) + 1] = 1;
  });
  for (let i = columns; i < sums.length; i++) if (i % columns) sums[i] += sums[i - 1] + sums[i - columns] - sums[i - columns - 1];
  const upTo = (x, y) => sums[y * columns + x];
  return (box) => {
    const left = square(box.left), top = square(box.top), right = square(box.left + box.width) + 1, bottom = square(box.top + box.height) + 1;
    return upTo(right, bottom) - upTo(left, bottom) - upTo(right, top) + upTo(left, top);
  };
}

const overlap = (a, b) => a.left < b.left + b.width && b.left < a.left + a.width && a.top < b.top + b.height && b.top < a.top + a.height;

// Each label has a point `x`, `y` and a size. The first choose first, and one that finds no room is left out.
function placeLabels(labels, covered, width, height) {
  const placed = [], inView = labels.filter(({ x, y }) => x >= 0 && x <= width && y >= 0 && y <= height);
  const points = inView.map(({ x, y }) => ({ left: x - 5, top: y - 5, width: 10, height: 10 }));
  for (const label of inView) {
    let best = null;
    for (const gap of LABEL_GAPS) for (let turn = 0; turn < LABEL_DIRECTIONS; turn++) {
      const angle = 2 * Math.PI * turn / LABEL_DIRECTIONS, cos = Math.cos(angle), sin = Math.sin(angle), edge = Math.max(Math.abs(cos), Math.abs(sin));
      const left = Math.max(0, Math.min(width - label.width, label.x + gap * cos + (cos / edge - 1) * label.width / 2));
      const box = { ...label, left, top: label.y + gap * sin + (sin / edge - 1) * label.height / 2, gap };
      if (box.width > width || box.top < 0 || box.top + box.height > height || [...placed, ...points].some((other) => overlap(box, other))) continue;
      box.cost = COVERING * covered(box) + gap;
      if (!best || box.cost < best.cost) best = box;
    }
    if (best) placed.push(best);
  }
  return placed;
}
