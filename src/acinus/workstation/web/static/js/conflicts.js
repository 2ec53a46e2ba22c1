// When someone else has changed the case first.

import { showSecret, toast } from "./api.js";
import { refresh } from "./live.js";

/** Show what is stored now, and put the person's entries back if they wish. */
export async function showCurrent(form, message) {
  const entries = [...form.elements].filter((control) => isEntry(form, control)).map(remembered);
  const ownRows = [...form.querySelectorAll("[data-own]")];
  const dialog = document.getElementById("stale");
  let keep = false;
  if ("noKeep" in form.dataset || !form.id) {
    toast(`${message} Nothing was saved. This is the current version.`, true);
  } else {
    document.getElementById("stale-message").textContent = message;
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((done) => dialog.addEventListener("close", done, { once: true }));
    keep = dialog.returnValue !== "load";
  }
  form.classList.remove("dirty");
  form.closest("dialog")?.close();
  await refresh({ force: form });
  if (!keep) return;
  const fresh = document.getElementById(form.id);
  if (fresh?.dataset.api !== form.dataset.api) {
    const typed = entries.filter((entry) => entry.type === "textarea").map((entry) => entry.value);
    const note = "What you were editing is no longer here, or is locked. This is the text that you typed.";
    return typed.some(Boolean) && showSecret(note, typed.filter(Boolean).join("\n\n"));
  }
  fresh.querySelectorAll("[data-own]").forEach((row) => row.remove());
  fresh.querySelector("tbody")?.append(...ownRows);
  for (const entry of entries) {
    const control = [...fresh.elements].find((own) => remembered(own).key === entry.key);
    if (control) Object.assign(control, { value: entry.value, checked: entry.checked });
  }
  fresh.classList.add("dirty");
  fresh.closest("dialog")?.showModal();
  fresh.dispatchEvent(new Event("restored", { bubbles: true }));
}

const isTick = (control) => ["checkbox", "radio"].includes(control.type);

function remembered(control) {
  const { name, id, type, value, checked } = control;
  return { key: `${name || id} ${isTick(control) ? value : ""}`, type, value, checked };
}

/** A form marked data-whole is one statement. Of any other, only what was changed is the person's. */
function isEntry(form, control) {
  if (!control.matches("input:not([type=hidden]), select, textarea")) return false;
  return "whole" in form.dataset || control.classList.contains("touched");
}
