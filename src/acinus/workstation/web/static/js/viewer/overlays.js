// The layers and their legend.

import { byId as $, element, request, toast } from "../api.js";
import { fill, heat, heatImage, label, onPaint, pathOf, repaint, rgb, stroke, swatch, texture } from "./canvas.js";
import { showPlaces } from "./gallery.js";
import { slide } from "./slide.js";

const wishes = { opacity: 0.35, probability: false, attention: false, unfamiliar: false, ...JSON.parse(localStorage.layers ?? "{}") };
let layers = [];
let visible = true;
let latest = 0;
let shownId;

export const drawn = [];

export function regionStyle(kind) {
  const option = $("region-kind").querySelector(`[value=${kind}]`);
  return { name: option.text, colour: option.dataset.colour };
}

export async function showOverlays() {
  const turn = ++latest;
  const nothing = { layers: [], places: [], drawn: [] };
  if (shownId !== slide.id) take(nothing);
  shownId = slide.id;
  try {
    const found = await (await request(`/api/slides/${slide.id}/overlays`)).json();
    if (turn === latest) take(found);
  } catch (error) {
    toast(`The overlays are not shown. ${error.message}`, true);
  }
}

function take(found) {
  drawn.splice(0, Infinity, ...found.drawn.map((region) => ({ ...region, path: pathOf([region.points]) })));
  const own = [...new Set(drawn.map((region) => region.kind))].map((kind) => ({
    ...regionStyle(kind),
    name: `Drawn: ${regionStyle(kind).name}`,
    style: "drawn",
    polygons: drawn.filter((region) => region.kind === kind).map((region) => [region.points]),
  }));
  layers = [...found.layers, { key: "drawn", name: "Drawn by readers", state: "shown", paints: own }];
  for (const paint of layers.flatMap((layer) => layer.paints)) {
    paint.paths = paint.polygons.map((rings) => pathOf(rings));
    if (paint.cells?.length) paint.image = heatImage(paint.cells, paint.colour);
  }
  $("layer-list").replaceChildren(...layers.map(layerSwitch));
  showPlaces(found.places);
  update();
}

const isOn = (layer) => layer.state === "shown" && (layer.flagged || wishes[layer.key] !== false);

function layerSwitch(layer) {
  const lacking = layer.state !== "shown";
  const box = element("input", { type: "checkbox", checked: isOn(layer), disabled: lacking });
  box.onchange = () => {
    layer.flagged = false;
    wish(layer.key, box.checked);
  };
  return element("label", { className: "check" }, box, layer.name, element("small", {}, lacking ? layer.state : ""));
}

export function wish(key, value) {
  wishes[key] = value;
  localStorage.layers = JSON.stringify(wishes);
  visible = true;
  update();
}

function update() {
  const paints = layers.filter(isOn).flatMap((layer) => layer.paints);
  const present = paints.filter((paint) => (paint.paths.length || paint.image) && !paint.labels?.length);
  const lines = present.map((paint) => element("li", {}, swatch(paint.colour, paint.style), paint.name));
  $("legend").replaceChildren(...(visible ? lines : [element("li", {}, "Overlays are off")]));
  $("overlays").ariaPressed = visible;
  repaint();
}

onPaint((matrix) => {
  for (const paint of visible ? layers.filter(isOn).flatMap((layer) => layer.paints) : []) {
    const colour = rgb(paint.colour);
    const textured = ["hatch", "dots"].includes(paint.style) && paint.paths.length;
    const area = textured ? texture(paint.style, colour, matrix) : colour;
    if (paint.image) heat(paint.image, paint.cell_px, Math.min(1, 1.5 * wishes.opacity));
    for (const path of paint.paths) {
      if (paint.style === "fill") fill(path, area, wishes.opacity);
      if (textured) fill(path, area, Math.min(1, 2 * wishes.opacity));
      if (paint.style === "drawn") stroke(path, matrix, colour, 3, { halo: true, dashes: [7, 6] });
      else if (paint.labels.length) stroke(path, matrix, colour, 0.75);
      else stroke(path, matrix, colour, 1.75, { halo: ["outline", "dots"].includes(paint.style) });
    }
    for (const [point, text] of paint.labels ?? []) label(text, point, matrix);
  }
});

$("opacity").value = wishes.opacity;
$("opacity").oninput = ({ target }) => wish("opacity", Number(target.value));
$("overlays").onclick = () => {
  visible = !visible;
  update();
};
$("show-layers").onclick = () => {
  $("layers").hidden = !$("layers").hidden;
  $("show-layers").ariaPressed = !$("layers").hidden;
};
