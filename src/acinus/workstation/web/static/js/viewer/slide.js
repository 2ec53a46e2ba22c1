// The slide itself: OpenSeadragon, the scale bar, magnification and rotation.

import { byId as $, request } from "../api.js";

const TILE_PX = 512;
const MPP_AT_1X = 10; // by the usual rule that 10× is 1 µm a pixel

export const slide = { id: null, mpp: null, open: false };
let whole = true; // all of the slide is in view

export const viewer = OpenSeadragon({
  element: $("viewer"),
  drawer: "canvas",
  showNavigationControl: false,
  showNavigator: true,
  navigatorId: "navigator",
  navigatorAutoFade: false,
  navigatorBackground: "white",
  navigatorDisplayRegionColor: "#5b2a78",
  keyboardNavEnabled: false,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
  animationTime: 0.4,
  zoomPerScroll: 1.35,
  maxZoomPixelRatio: 4,
  minZoomImageRatio: 0.6,
  minPixelRatio: 0.7,
  maxImageCacheCount: 400,
  imageLoaderLimit: 6,
});
const { viewport } = viewer;

export function openSlide(facts) {
  const [width, height] = [Number(facts.width), Number(facts.height)];
  Object.assign(slide, { id: facts.id, mpp: Number(facts.mpp) || null, open: false });
  whole = true;
  $("loading").hidden = !width;
  $("tile-trouble").hidden = $("scale").hidden = true;
  for (const button of document.querySelectorAll("[data-power]")) button.disabled = !slide.mpp;
  viewer.close();
  if (!width) return;
  const maxLevel = Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / TILE_PX)));
  const getTileUrl = (level, x, y) => `/api/slides/${facts.id}/tiles/${maxLevel - level}/${x}/${y}`;
  viewport.setRotation(0, true);
  viewer.open({ width, height, tileSize: TILE_PX, minLevel: 0, maxLevel, getTileUrl });
}

/** At the same place. OpenSeadragon never asks again for a tile that has failed. */
export function reopenSlide(facts) {
  if (!slide.open) return;
  const [centre, zoom, angle] = [viewport.getCenter(), viewport.getZoom(), viewport.getRotation()];
  viewer.addOnceHandler("open", () => viewport.setRotation(angle, true).zoomTo(zoom, null, true).panTo(centre, true));
  openSlide(facts);
}

/** From slide pixels to the viewer's, as things stand in this frame. */
export function toScreen() {
  const image = viewer.world.getItemAt(0);
  const at = (x, y) => image.imageToViewerElementCoordinates(new OpenSeadragon.Point(x, y));
  const [origin, across, down] = [at(0, 0), at(1, 0), at(0, 1)];
  return new DOMMatrix([
    across.x - origin.x, across.y - origin.y, down.x - origin.x, down.y - origin.y, origin.x, origin.y,
  ]);
}

export const zoomOf = (matrix) => Math.hypot(matrix.a, matrix.b);

export function lengthText(pixels) {
  if (!slide.mpp) return `${Math.round(pixels)} px`;
  const microns = pixels * slide.mpp;
  return microns > 999.5 ? `${Number((microns / 1000).toFixed(2))} mm` : `${Number(microns.toPrecision(3))} µm`;
}

function drawScale() {
  if (!slide.open) return;
  const perPixel = (slide.mpp ?? 1) / zoomOf(toScreen());
  const decade = 10 ** Math.floor(Math.log10(160 * perPixel));
  const length = [5, 2, 1].map((step) => step * decade).find((own) => own <= 160 * perPixel) ?? decade;
  const power = slide.mpp ? `about ${Number((MPP_AT_1X / perPixel).toPrecision(2))}×` : "no pixel size";
  $("scale").hidden = false;
  $("scale").firstElementChild.style.width = `${length / perPixel}px`;
  $("scale").lastElementChild.textContent = `${lengthText(length / (slide.mpp ?? 1))} · ${power}`;
  $("angle").textContent = `${((Math.round(viewport.getRotation()) % 360) + 360) % 360}°`;
}

/** The overview would only cover tissue while all of the slide is in view. */
function showOverview() {
  if (!slide.open) return;
  const [matrix, size, room] = [toScreen(), viewer.world.getItemAt(0).getContentSize(), viewport.getContainerSize()];
  const corners = [0, size.x].flatMap((x) => [0, size.y].map((y) => matrix.transformPoint({ x, y })));
  whole = corners.every(({ x, y }) => x > -2 && y > -2 && x < room.x + 2 && y < room.y + 2);
  $("navigator-frame").classList.toggle("needed", !whole);
}

viewer.addHandler("open", () => (slide.open = true));
viewer.addHandler("update-viewport", drawScale);
viewer.addHandler("update-viewport", showOverview);
// The gallery and notices come and go, and OpenSeadragon would then cut off the slide's edges.
viewer.addHandler("resize", () => whole && queueMicrotask(() => viewport.goHome(true)));
viewer.addHandler("tile-loaded", () => ($("loading").hidden = true));

// A part that fails to load must not pass for glass.
viewer.addHandler("tile-load-failed", async ({ tile }) => {
  const [box, url] = [$("tile-trouble"), tile.getUrl()];
  const trouble = box.hidden && (await request(url).then(() => ({ message: "Reload the page." }), (error) => error));
  if (!box.hidden || !trouble || trouble.status === 401 || !url.includes(`/slides/${slide.id}/`)) return;
  box.textContent = `${$("loading").hidden ? "Part of the" : "The"} slide is not shown. ${trouble.message}`;
  [box.hidden, $("loading").hidden] = [false, true];
});

$("fit").onclick = () => viewport.goHome();
$("angle").onclick = () => viewport.setRotation(0);
for (const button of document.querySelectorAll("[data-power]")) {
  button.onclick = () => {
    viewport.zoomTo(viewport.imageToViewportZoom((button.dataset.power * slide.mpp) / MPP_AT_1X));
  };
}
for (const button of document.querySelectorAll("[data-turn]")) {
  button.onclick = () => viewport.setRotation(viewport.getRotation() + Number(button.dataset.turn));
}
