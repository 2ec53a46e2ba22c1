// The layers, their legend, and the gallery of places to look at.

import { element, request, toast } from "../api.js";
import { fill, hatching, heat, heatImage, label, onPaint, pathOf, repaint, rgb, stroke } from "./canvas.js";
import { slide, viewer } from "./slide.js";

const $ = (id) => document.getElementById(id);
const CONTEXT_UM = 500; // a small spot is shown with at least this much tissue around it
const wishes = { opacity: 0.35, probability: false, attention: false, unfamiliar: false, ...JSON.parse(localStorage.layers ?? "{}") };
let layers = [];
let visible = true;
let latest = 0;

export const drawn = [];

export function regionStyle(kind) {
  const option = $("region-kind").querySelector(`[value=${kind}]`);
  return { name: option.text, colour: option.dataset.colour };
}

export async function showOverlays() {
  const turn = ++latest;
  const nothing = { layers: [], places: [], drawn: [] };
  if ($("places").dataset.slide !== slide.id) take(nothing);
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
  $("places").replaceChildren(...found.places.map(placeButton));
  $("places").hidden = !found.places.length;
  $("places").dataset.slide = slide.id;
  update();
}

const isOn = (layer) => layer.state === "shown" && wishes[layer.key] !== false;

function layerSwitch(layer) {
  const lacking = layer.state !== "shown";
  const box = element("input", { type: "checkbox", checked: isOn(layer), disabled: lacking });
  box.onchange = () => wish(layer.key, box.checked);
  return element("label", { className: "check" }, box, layer.name, element("small", {}, lacking ? layer.state : ""));
}

function swatch(colour, style = "") {
  const made = element("i", { className: `swatch ${style}` });
  made.style.setProperty("--colour", rgb(colour));
  return made;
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
    const area = paint.style === "hatch" && paint.paths.length ? hatching(colour, matrix) : colour;
    if (paint.image) heat(paint.image, paint.cell_px, Math.min(1, 1.5 * wishes.opacity));
    for (const path of paint.paths) {
      if (paint.style === "fill") fill(path, area, wishes.opacity);
      if (paint.style === "hatch") fill(path, area, Math.min(1, 2 * wishes.opacity));
      if (paint.style === "drawn") stroke(path, matrix, colour, 3, { halo: true, dashes: [7, 6] });
      else if (paint.labels.length) stroke(path, matrix, colour, 0.75);
      else stroke(path, matrix, colour, 1.75, { halo: paint.style === "outline" });
    }
    for (const [point, text] of paint.labels ?? []) label(text, point, matrix);
  }
});

function placeButton(place) {
  const least = CONTEXT_UM / (slide.mpp ?? 1);
  const [x, y] = place.centre.map(Math.round);
  const src = `/api/slides/${slide.id}/picture/${x}/${y}/${Math.min(8192, Math.round(0.6 * least))}`;
  const words = element("span", {}, swatch(place.colour), place.title, element("small", {}, place.detail));
  const button = element("button", {}, element("img", { loading: "lazy", src, alt: "" }), words);
  button.onclick = () => {
    const [left, top, right, bottom] = place.box;
    const [width, height] = [right - left, bottom - top].map((side) => Math.max(least, 1.25 * side));
    const corner = [(left + right - width) / 2, (top + bottom - height) / 2];
    viewer.viewport.fitBounds(viewer.viewport.imageToViewportRectangle(...corner, width, height));
    for (const other of $("places").children) other.ariaCurrent = other === button ? "true" : null;
    button.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return button;
}

export function stepPlace(step) {
  const buttons = [...$("places").children];
  const at = buttons.findIndex((button) => button.ariaCurrent);
  buttons.at(at < 0 ? Math.min(0, step) : (at + step) % buttons.length)?.click();
}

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
