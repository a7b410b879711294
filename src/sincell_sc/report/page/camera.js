// From a view's coordinates to the pixels of a picture.

const FIRST_TURN = 0.5, FIRST_TILT = 0.35, MOST_ZOOM = 200;

class Camera {
  // `bounds` has the least and the greatest value of each axis.
  constructor(bounds) {
    this.solid = bounds.length === 3;
    this.centre = bounds.map(([low, high]) => (low + high) / 2);
    this.spans = bounds.map(([low, high]) => high - low || 1e-9);
    this.reset();
  }

  // The shift is in shares of the picture, so that it outlasts a change of size.
  reset() {
    Object.assign(this, { zoom: 1, shift: [0, 0], turn: this.solid ? FIRST_TURN : 0, tilt: this.solid ? FIRST_TILT : 0 });
  }

  pan(right, down) {
    this.shift = [this.shift[0] + right, this.shift[1] + down];
  }

  rotate(right, down) {
    this.turn += Math.PI * right;
    this.tilt += Math.PI * down;
  }

  magnify(factor, about = [0.5, 0.5]) {
    const zoom = Math.min(MOST_ZOOM, Math.max(0.5, this.zoom * factor));
    this.shift = this.shift.map((shift, i) => about[i] - 0.5 + (shift + 0.5 - about[i]) * zoom / this.zoom);
    this.zoom = zoom;
  }

  // Returns a function from lists of x, y and perhaps z to lists of pixels from the left and from the top.
  projection(width, height) {
    const [spanX, spanY, spanZ] = this.spans, [centreX, centreY, centreZ = 0] = this.centre;
    const margin = Math.min(42, 0.075 * width), across = Math.hypot(spanX, spanZ ?? 0);
    const tall = this.solid ? spanY * Math.cos(FIRST_TILT) + across * Math.sin(FIRST_TILT) : spanY;
    const scale = this.zoom * Math.min((width - 2 * margin) / across, (height - 2 * margin) / tall);
    const left = (0.5 + this.shift[0]) * width, top = (0.5 + this.shift[1]) * height;
    const [cosTurn, sinTurn, cosTilt, sinTilt] = [this.turn, this.tilt].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    return ([xs, ys, zs]) => {
      const columns = new Float32Array(xs.length), rows = new Float32Array(xs.length);
      for (let i = 0; i < xs.length; i++) {
        const x = xs[i] - centreX, y = ys[i] - centreY, z = zs ? zs[i] - centreZ : 0;
        columns[i] = left + scale * (x * cosTurn + z * sinTurn);
        rows[i] = top - scale * (y * cosTilt - (z * cosTurn - x * sinTurn) * sinTilt);
      }
      return [columns, rows];
    };
  }
}
