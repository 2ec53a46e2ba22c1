// What every page does: dialogs, filters, rows that are links, downloads and keys.

import { element, request, toast } from "./api.js";
import "./forms.js";
import { refresh } from "./live.js";

document.addEventListener("click", (event) => {
  const { target } = event;
  const opener = target.closest("[data-open]");
  if (opener?.matches("[data-needs-saved]") && document.querySelector(".dirty")) {
    return toast("Save your text first, so that it is in what you sign.", true);
  }
  if (opener || target.closest("[data-close]")) target.closest("dialog")?.close();
  if (opener) document.getElementById(opener.dataset.open).showModal();

  const link = target.closest("a[data-download]");
  if (link) {
    event.preventDefault();
    download(link.href).catch((error) => toast(error.message, true));
  }
  const row = target.closest("tr[data-link]");
  if (row && !target.closest("a, select, button") && getSelection().isCollapsed) {
    row.querySelector("a").click();
  }
});

/** A plain link would put a refusal in place of the page. */
async function download(url) {
  const response = await request(url);
  const [, name] = response.headers.get("content-disposition").match(/filename="(.*)"/);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

for (const form of document.querySelectorAll("[data-filters]")) {
  let timer;
  const apply = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    refresh({ url: `?${query}` }).catch((error) => toast(error.message, true));
  };
  form.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(apply, target.type === "search" ? 200 : 0);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
}

/** Whether a key was meant as a shortcut, and not for a field, a dialog or the browser. */
export function isShortcut(event) {
  const typing = "input:not([type=checkbox], [type=radio], [type=range]), textarea, select";
  // Many keyboards need AltGr for brackets, which Windows reports as Ctrl with Alt.
  const combined = event.metaKey || (event.ctrlKey !== event.altKey && /^(\w|.{2,}|[-+=])$/.test(event.key));
  return !combined && !event.target.matches(typing) && !document.querySelector("dialog[open]");
}

document.addEventListener("keydown", (event) => {
  if (!event.key || !isShortcut(event)) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control?.checkVisibility()) return;
  event.preventDefault();
  if (control.type === "search") control.focus();
  else control.click();
});

// A page that the browser kept for its back button may be from before a logout.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
