// The mouse, fingers and keys on the map. An upward swipe and the plain wheel are left to scroll the page.

const TAP_PIXELS = 6, MOUSE_REACH = 10, FINGER_REACH = 28, KEY_STEP = 0.05, ZOOM_STEP = 1.4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function listen(map) {
  const { canvas } = map, held = new Map();
  let travelled = 0;
  const place = (event) => {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  const shares = ([x, y]) => [x / canvas.clientWidth, y / canvas.clientHeight];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    travelled = held.size ? Infinity : 0;
    held.set(event.pointerId, place(event));
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const now = place(event), before = held.get(event.pointerId);
    if (!before) return map.point(now, MOUSE_REACH);
    held.set(event.pointerId, now);
    if ((travelled += apart(now, before)) < TAP_PIXELS) return;
    const { camera } = map, [right, down] = shares([now[0] - before[0], now[1] - before[1]]);
    const other = [...held].find(([id]) => id !== event.pointerId)?.[1];
    if (other) camera.magnify(apart(now, other) / (apart(before, other) || 1), shares(other));
    if (other) camera.pan(right / 2, down / 2);
    else if (camera.solid && !event.shiftKey) camera.rotate(right, down);
    else if (event.pointerType !== "touch" || camera.zoom > 1) camera.pan(right, down);
    map.moved(true);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!held.delete(event.pointerId)) return;
    if (travelled >= TAP_PIXELS) map.moved();
    else if (event.type === "pointerup") map.point(place(event), event.pointerType === "mouse" ? MOUSE_REACH : FINGER_REACH);
  };
  canvas.onpointerleave = (event) => { if (event.pointerType === "mouse") schedule(() => map.describe(undefined)); };
  canvas.addEventListener("touchmove", (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });
  canvas.ondblclick = (event) => map.magnify(2, shares(place(event)));
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    map.magnify(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), shares(place(event)));
  }, { passive: false });

  canvas.onkeydown = (event) => {
    const { camera } = map, step = ARROWS[event.key]?.map((sign) => sign * KEY_STEP);
    const action = step
      ? () => { camera.solid && !event.shiftKey ? camera.rotate(...step) : camera.pan(-step[0], -step[1]); map.moved(); }
      : {
        "+": () => map.magnify(ZOOM_STEP),
        "=": () => map.magnify(ZOOM_STEP),
        "-": () => map.magnify(1 / ZOOM_STEP),
        0: () => map.reset(),
        Enter: () => map.point([canvas.clientWidth / 2, canvas.clientHeight / 2], Infinity),
        Escape: () => map.describe(undefined),
      }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

function gestureHelp(solid) {
  if (matchMedia("(pointer: coarse)").matches) return `Tap a cell to name it; ${solid ? "drag sideways to turn, and " : ""}use two fingers to zoom and move.`;
  return `Point at a cell to name it, drag to ${solid ? "turn (with Shift, to move)" : "move"}, and scroll with Ctrl to zoom. The arrow keys, + and − do the same.`;
}
