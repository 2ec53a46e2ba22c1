// The places to look at, in a row under the slide.

import { byId as $, element } from "../api.js";
import { swatch } from "./canvas.js";
import { slide, viewer } from "./slide.js";

const CONTEXT_UM = 500; // a small spot is shown with at least this much tissue around it

export function showPlaces(places) {
  $("places").replaceChildren(...places.map(placeButton));
  $("places").hidden = !places.length;
}

function placeButton(place) {
  const least = CONTEXT_UM / (slide.mpp ?? 1);
  const [x, y] = place.centre.map(Math.round);
  const src = `/api/slides/${slide.id}/picture/${x}/${y}/${Math.min(8192, Math.round(0.6 * least))}`;
  const words = element("span", {}, swatch(place.colour), place.title, element("small", {}, place.detail));
  const picture = element("img", { loading: "lazy", src, alt: "", onerror: () => picture.remove() });
  const button = element("button", {}, picture, words);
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
