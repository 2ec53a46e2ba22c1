// The case page: moving between slides, and the keys that no button stands for.

import { toast } from "./api.js";
import { isShortcut } from "./app.js";
import "./decision.js";
import { refresh } from "./live.js";
import { stepPlace } from "./viewer/gallery.js";
import { showOverlays } from "./viewer/overlays.js";
import { openSlide, reopenSlide, viewer } from "./viewer/slide.js";
import { putToolsAway } from "./viewer/tools.js";

const PANS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
const current = () => document.querySelector(".slide[aria-current]");
let shown = {};

function follow() {
  const slide = { ...document.getElementById("slide").dataset };
  const differs = (...keys) => keys.some((key) => slide[key] !== shown[key]);
  if (differs("id", "width", "mpp")) {
    putToolsAway();
    openSlide(slide);
    current().closest("section").scrollIntoView({ block: "nearest" });
    current().scrollIntoView({ block: "nearest" });
  }
  if (differs("id", "width", "version")) showOverlays();
  shown = slide;
  // Left unnamed, the slide would be chosen anew at each refresh.
  history.replaceState(null, "", current().href);
}

function goTo(link, force = null) {
  const leaving = link.closest("section") !== current().closest("section") && document.querySelector("#decide.dirty");
  if (leaving && !confirm("Leave this specimen without saving your decision?")) return;
  refresh({ url: link.href, force }).catch((error) => toast(error.message, true));
}

function stepSlide(step) {
  const links = [...document.querySelectorAll(".slide")];
  const next = links[links.indexOf(current()) + step];
  if (next) goTo(next);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.slide") ?? event.target.closest(".slides .other")?.querySelector(".slide");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(link);
});

// After a blind read the suggestion is revealed. After any other, the next specimen is due.
document.addEventListener("saved", ({ target: form }) => {
  const open = [...document.querySelectorAll("[data-undecided]")].filter((own) => !own.contains(current()));
  const later = open.find((own) => current().compareDocumentPosition(own) & Node.DOCUMENT_POSITION_FOLLOWING);
  const next = "blind" in form.dataset ? null : (later ?? open[0]);
  toast(next ? "Decision saved. This is the next specimen." : "Decision saved.");
  goTo(next?.querySelector(".slide") ?? current(), form);
  document.querySelector(".panel").scrollTop = 0;
});

document.addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  const { key } = event;
  const { viewport } = viewer;
  if (key in PANS && !event.target.matches("[type=range]")) {
    const step = new OpenSeadragon.Point(...PANS[key]).times(200);
    viewport.panBy(viewport.deltaPointsFromPixels(step)).applyConstraints();
  } else if (key in ZOOMS) viewport.zoomBy(ZOOMS[key]).applyConstraints();
  else if (/^[np]$/i.test(key)) stepSlide(/n/i.test(key) ? 1 : -1);
  else if (/^[jk]$/i.test(key)) stepPlace(/j/i.test(key) ? 1 : -1);
  else if (key === "Escape") putToolsAway();
  else return;
  event.preventDefault();
});

document.addEventListener("refreshed", follow);
document.addEventListener("unlocked", () => reopenSlide(shown));
follow();
