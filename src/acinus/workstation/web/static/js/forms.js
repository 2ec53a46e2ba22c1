// Forms marked data-api="METHOD /path" are sent as JSON. A name such as a.b nests, a[] gathers
// ticked boxes, and a.#key.b makes a list of rows.

import { call, showSecret, toast, unlock } from "./api.js";
import { showCurrent } from "./conflicts.js";
import { refresh } from "./live.js";

export function valuesOf(form) {
  const body = {};
  for (const control of form.elements) {
    if (!control.name || control.matches(":disabled, [type=radio]:not(:checked)")) continue;
    const path = control.name.replace("[]", "").split(".");
    const key = path.pop();
    const home = path.reduce((outer, step) => (outer[step] ??= {}), body);
    if (control.name.endsWith("[]")) (home[key] ??= []).push(...(control.checked ? [control.value] : []));
    else if (control.type === "checkbox") home[key] = control.checked;
    else if (control.matches("[data-null], [inputmode], [type=date]")) home[key] = control.value.trim() || null;
    else home[key] = control.value;
  }
  return withLists(body);
}

function withLists(value) {
  if (value?.constructor !== Object) return value;
  const entries = Object.entries(value).map(([key, inner]) => [key, withLists(inner)]);
  return entries[0]?.[0].startsWith("#") ? entries.map(([, row]) => row) : Object.fromEntries(entries);
}

export function showProblem(form, message) {
  const line = form.querySelector(".problem");
  if (line) Object.assign(line, { textContent: message, hidden: !message });
  else if (message) toast(message, true);
}

async function submit(form) {
  const again = form.querySelector("[data-repeats]");
  if (again && again.value !== form.elements[again.dataset.repeats].value) {
    return showProblem(form, "The two passwords differ.");
  }
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const body = valuesOf(form);
  form.dispatchEvent(new CustomEvent("collected", { detail: body, bubbles: true }));
  showProblem(form, "");
  form.ariaBusy = "true";
  try {
    await finish(form, await call(...form.dataset.api.split(" "), body));
  } catch (error) {
    if (error.stale) return await showCurrent(form, error.message);
    showProblem(form, error.message);
    if ("onChange" in form.dataset) form.reset();
  } finally {
    form.ariaBusy = null;
  }
}

async function finish(form, answer) {
  const { then, done, note } = form.dataset;
  form.classList.remove("dirty");
  // Other forms that are being filled in need not conflict with the person's own change.
  for (const input of document.querySelectorAll(".dirty input[name=revision]")) {
    if (Number(input.value) + 1 === answer.revision) input.value = answer.revision;
  }
  if (then?.startsWith("/")) return location.assign(then);
  if (form.querySelector("[type=password]")) form.reset();
  if (then === "unlock") return unlock();
  form.closest("dialog")?.close();
  if (done ?? answer.message) toast(done ?? answer.message);
  if (note) showSecret(note, answer.token ?? location.origin + answer.link);
  if (then === "none") form.dispatchEvent(new Event("saved", { bubbles: true }));
  else await refresh({ force: form }).catch((error) => toast(error.message, true));
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  submit(event.target);
});

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!form?.dataset.api || !document.getElementById("lock")) return;
  if ("onChange" in form.dataset) return form.requestSubmit();
  target.classList.add("touched");
  form.classList.add("dirty");
});

document.addEventListener("cancel", (event) => {
  const typed = event.target.querySelector?.(".dirty textarea.touched");
  if (typed?.value && !confirm("Drop what you typed?")) event.preventDefault();
}, true);

document.addEventListener("close", ({ target }) => {
  if (target.open) return;
  for (const form of target.querySelectorAll("form")) {
    form.reset();
    form.classList.remove("dirty");
    showProblem(form, "");
  }
}, true);

window.addEventListener("beforeunload", (event) => {
  if (document.querySelector(".dirty:not(#lock *)")) event.preventDefault();
});
