// What dragging on the slide does: move it, measure, draw a region or erase one.

import { byId as $, call, toast } from "../api.js";
import { contains, label, onPaint, pathOf, repaint, rgb, stroke } from "./canvas.js";
import { drawn, regionStyle, showOverlays, wish } from "./overlays.js";
import { lengthText, slide, toScreen, viewer, zoomOf } from "./slide.js";

const MAX_POINTS = 2000;
const buttons = [...document.querySelectorAll("button[data-tool]")];
const distance = ([a, b], [c, d]) => Math.hypot(a - c, b - d);
let tool;
let points = [];

function choose(name) {
  tool = $("viewer").dataset.tool = name;
  points = [];
  for (const button of buttons) button.ariaPressed = button.dataset.tool === name;
  $("drawing").hidden = name !== "draw";
  if (name === "draw" || name === "erase") wish("drawn", true);
  if (name === "ruler") toast("Drag to measure. Hold Shift to go on along a curved core.");
  repaint();
}

export const putToolsAway = () => choose("pan");
for (const button of buttons) button.onclick = () => choose(button.dataset.tool);
$("region-kind").onchange = ({ target }) => target.blur();

function pointOf(event) {
  const { x, y } = toScreen().inverse().transformPoint({ x: event.position.x, y: event.position.y });
  return [x, y];
}

function change(...request) {
  call(...request).then(showOverlays, (error) => toast(error.message, true));
}

viewer.addHandler("canvas-press", (event) => {
  if (!slide.open) return;
  const point = pointOf(event);
  if (tool === "draw") points = [point];
  if (tool === "ruler") points = event.originalEvent.shiftKey && points.length ? [...points, point] : [point, point];
  repaint();
});

viewer.addHandler("canvas-drag", (event) => {
  if (!points.length) return;
  event.preventDefaultAction = true;
  const point = pointOf(event);
  if (tool === "ruler") points[points.length - 1] = point;
  else if (distance(point, points.at(-1)) * zoomOf(toScreen()) > 3) points.push(point);
  repaint();
});

viewer.addHandler("canvas-release", () => {
  if (tool !== "draw") return;
  const step = Math.ceil(points.length / MAX_POINTS);
  const outline = points.filter((_, index) => index % step === 0);
  if (outline.length > 2) change("POST", `/api/slides/${slide.id}/regions`, { kind: $("region-kind").value, points: outline });
  points = [];
});

viewer.addHandler("canvas-click", (event) => {
  if (tool !== "erase" || !event.quick || !slide.open) return;
  const region = drawn.findLast((own) => contains(own.path, pointOf(event)));
  if (!region) toast("Click inside a drawn region to erase it.");
  else if (confirm(`Erase this region of ${regionStyle(region.kind).name}, drawn by ${region.by}?`)) {
    change("DELETE", `/api/regions/${region.id}`);
  }
});

onPaint((matrix) => {
  if (points.length < 2) return;
  const colour = tool === "draw" ? rgb(regionStyle($("region-kind").value).colour) : "#2a1a38";
  stroke(pathOf([points], false), matrix, colour, 2, { halo: true });
  if (tool !== "ruler") return;
  const text = lengthText(points.slice(1).reduce((sum, point, index) => sum + distance(point, points[index]), 0));
  label(text, points.at(-1), matrix);
  $("viewer").ariaLabel = `The ruler reads ${text}`;
});
