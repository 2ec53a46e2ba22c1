// Keeping a page current: it is fetched again, and the parts marked data-live are swapped in.
// A part in which someone is working is left alone.

import { isLocked, request } from "./api.js";

const IDLE_POLL_S = 20;
const parts = () => [...document.querySelectorAll("[data-live]")];
const served = new Map(parts().map((part) => [part.id, part.outerHTML]));
let latest = 0;
let awaited = 0;

/** `force` replaces also the part that holds this element. */
export async function refresh({ url = location.href, force = null, background = false } = {}) {
  const turn = ++latest;
  awaited += !background;
  try {
    const response = await request(url, { headers: { "x-background": background } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== latest) return;
    // If what someone is working on has gone, the page stays as it is until they try to save.
    const gone = (part) => part.dataset.about !== page.getElementById(part.id)?.dataset.about;
    if (background && parts().some((part) => gone(part) && part.querySelector(".dirty"))) return;
    history.replaceState(null, "", url);
    for (const part of parts()) {
      const fresh = page.getElementById(part.id);
      if (!fresh) return location.reload();
      const forced = part.contains(force) || gone(part);
      const changed = fresh.outerHTML !== served.get(part.id);
      if (forced || (changed && !inUse(part, background))) swap(part, fresh);
    }
    document.dispatchEvent(new Event("refreshed"));
  } finally {
    awaited -= !background;
  }
}

function inUse(part, background) {
  const working = background && part.querySelector("select:focus, textarea:focus, :active");
  return working || part.matches(".dirty") || part.querySelector(".dirty, dialog[open]");
}

function swap(part, fresh) {
  const { scrollTop } = part; // before its pictures leave it
  served.set(part.id, fresh.outerHTML);
  for (const open of part.querySelectorAll("details[open][id]")) {
    fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  }
  // A picture that is already here need not be fetched again.
  const pictures = new Map([...part.querySelectorAll("img")].map((img) => [img.getAttribute("src"), img]));
  for (const img of fresh.querySelectorAll("img")) {
    const known = pictures.get(img.getAttribute("src"));
    if (known?.naturalWidth) img.replaceWith(known);
  }
  const focused = part.querySelector("input[type=radio]:focus");
  Object.assign(part.dataset, fresh.dataset);
  part.classList.remove("dirty");
  part.replaceChildren(...fresh.childNodes);
  part.scrollTop = scrollTop;
  if (focused) part.querySelector("input:checked")?.focus();
}

async function poll() {
  const every = document.querySelector("[data-poll]")?.dataset.poll;
  await new Promise((done) => setTimeout(done, 1000 * (every ?? IDLE_POLL_S)));
  if (!isLocked() && !awaited) {
    // A page that stands still, such as a report about to be signed, only asks if it is logged in.
    const check = () => request("/api/users", { headers: { "x-background": true } });
    await (every && !document.hidden ? refresh({ background: true }) : check()).catch(() => {});
  }
  poll();
}

if (document.getElementById("lock")) poll();
