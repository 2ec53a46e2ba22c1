// A canvas over the slide, and the ways of painting on it.

import { element } from "../api.js";
import { slide, toScreen, viewer, zoomOf } from "./slide.js";

const canvas = element("canvas", { className: "overlay" });
const pen = canvas.getContext("2d");
const painters = [];
viewer.canvas.append(canvas);

/** `painter` is called at each frame, with the matrix from slide pixels to the screen's. */
export const onPaint = (painter) => painters.push(painter);
export const rgb = (colour) => `rgb(${colour})`;

export function repaint() {
  const ratio = devicePixelRatio;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  if (!slide.open) return;
  const matrix = toScreen();
  pen.setTransform(new DOMMatrix().scale(ratio).multiply(matrix));
  pen.lineJoin = pen.lineCap = "round";
  for (const painter of painters) painter(matrix);
}
viewer.addHandler("update-viewport", repaint);
viewer.addHandler("close", repaint);

export function pathOf(rings, closed = true) {
  const path = new Path2D();
  for (const ring of rings) {
    ring.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
    if (closed) path.closePath();
  }
  return path;
}

export function contains(path, [x, y]) {
  return element("canvas").getContext("2d").isPointInPath(path, x, y);
}

function painting(settings, paint) {
  pen.save();
  Object.assign(pen, settings);
  paint();
  pen.restore();
}

export function fill(path, fillStyle, globalAlpha) {
  painting({ fillStyle, globalAlpha }, () => pen.fill(path, "evenodd"));
}

/** `width` and `dashes` are in the screen's pixels. */
export function stroke(path, matrix, strokeStyle, width, { halo = false, dashes = [] } = {}) {
  const zoom = zoomOf(matrix);
  if (halo) stroke(path, matrix, "white", width + 2.5);
  painting({ strokeStyle, lineWidth: width / zoom }, () => {
    pen.setLineDash(dashes.map((dash) => dash / zoom));
    pen.stroke(path);
  });
}

const TEXTURES = {
  hatch: { side: 8, ground: "#fff8", lineWidth: 1.5, lines: "M-1 9 9 -1M-1 1 1 -1M7 9 9 7" },
  dots: { side: 12, ground: "#0000", lineWidth: 3.5, lines: "M6 6h0.01" },
};

/** A fill that keeps its size on the screen. */
export function texture(style, strokeStyle, matrix) {
  const { side, ground, lineWidth, lines } = TEXTURES[style];
  const tile = element("canvas", { width: side, height: side });
  const own = Object.assign(tile.getContext("2d"), { fillStyle: ground, strokeStyle, lineWidth, lineCap: "round" });
  own.fillRect(0, 0, side, side);
  own.stroke(new Path2D(lines));
  const pattern = pen.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(1 / zoomOf(matrix)));
  return pattern;
}

/** One pixel a cell, as opaque as its value. */
export function heatImage(cells, colour) {
  const last = (axis) => cells.reduce((most, cell) => Math.max(most, cell[axis]), 0);
  const image = element("canvas", { width: last(0) + 1, height: last(1) + 1 });
  const data = new ImageData(image.width, image.height);
  for (const [column, row, value] of cells) data.data.set([...colour, 255 * value], 4 * (row * image.width + column));
  image.getContext("2d").putImageData(data, 0, 0);
  return image;
}

export function heat(image, cell, globalAlpha) {
  const draw = () => pen.drawImage(image, 0, 0, image.width * cell, image.height * cell);
  painting({ globalAlpha, imageSmoothingEnabled: false }, draw);
}

/** A colour's sample, for the legend and the gallery. */
export function swatch(colour, style = "") {
  const made = element("i", { className: `swatch ${style}` });
  made.style.setProperty("--colour", rgb(colour));
  return made;
}

export function label(text, [x, y], matrix) {
  const at = matrix.transformPoint({ x, y });
  if (at.y > -1) at.y = Math.max(at.y, 28); // it stands above its point, which may be at the very top
  painting({ font: "600 12px Inter, sans-serif", textAlign: "center", textBaseline: "middle" }, () => {
    const width = pen.measureText(text).width + 12;
    pen.setTransform(new DOMMatrix().scale(devicePixelRatio));
    pen.fillStyle = "#2a1a38";
    pen.beginPath();
    pen.roundRect(at.x - width / 2, at.y - 26, width, 20, 10);
    pen.fill();
    pen.fillStyle = "white";
    pen.fillText(text, at.x, at.y - 15.5);
  });
}
