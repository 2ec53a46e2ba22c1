// The decision form. It only helps with filling in: every rule is the server's.

import { refresh } from "./live.js";

const $ = (selector) => document.querySelector(`#decide ${selector}`);
const all = (selector) => [...document.querySelectorAll(`#decide ${selector}`)];
const inForm = (event) => event.target.closest?.("#decide");
const valueOf = (control) => (control.type === "checkbox" ? String(control.checked) : control.value.trim());
const field = (row, name) => row.querySelector(`[name$=".${name}"]`);
const category = (name) => $(`[name="diagnosis.categories[]"][value=${name}]`);
const CARCINOMAS = ["adenocarcinoma", "ungraded_carcinoma", "intraductal_carcinoma"];
let ownRows = 0;

function differs(control) {
  const [own, { suggested }] = [valueOf(control), control.dataset];
  const blank = own === "" && !control.name.endsWith("tumour_mm");
  return !blank && own !== suggested && Number(own.replace(",", ".")) !== Number(suggested);
}

/** Show the fields that the choices so far call for, and mark what differs from the model. */
function arrange() {
  const action = $("[name=action]:checked")?.value;
  const facts = new Set([action, ...all(".categories :checked").map((box) => box.value)]);
  if (!$("#confirmed:checked")) facts.add("unconfirmed");
  if (facts.has("adenocarcinoma") && $('[name$=".intraductal"]').value === "present") {
    facts.add("intraductal-and-score");
  }
  $(".entry").hidden = !action && !$(".touched, [data-restored]");
  for (const part of all("[data-when]")) {
    part.disabled = part.hidden = !part.dataset.when.split(" ").some((fact) => facts.has(fact));
  }
  for (const control of all("[data-suggested]")) control.classList.toggle("differs", differs(control));
}

function chooseAction(action) {
  if (action === "accept") {
    for (const control of all("[data-suggested]")) {
      if (control.type === "checkbox") control.checked = control.dataset.suggested === "true";
      else control.value = control.dataset.suggested;
    }
  }
  arrange();
  $("h3").scrollIntoView({ block: "start", behavior: "smooth" });
}

/** What follows from one entry, so that the reader need not clear the rest by hand. */
function follow(control) {
  if (control === category("benign") && control.checked) {
    CARCINOMAS.forEach((name) => (category(name).checked = false));
  } else if (control.checked && CARCINOMAS.includes(control.value)) {
    category("benign").checked = false;
    if (control.value === "intraductal_carcinoma") $('[name$=".intraductal"]').value = "present";
  }
  if (control.closest(".categories") && !CARCINOMAS.some((name) => category(name).checked)) {
    all('[name$="tumour_mm"], [name$="end_to_end_mm"]').forEach((input) => (input.value = ""));
  }
  if (control.name.endsWith("gleason_score")) {
    all('[name*="percent_pattern"]:not(.touched)').forEach((input) => (input.value = ""));
  }
  if (control.name.endsWith("tumour_mm")) {
    const span = field(control.closest("tr"), "end_to_end_mm");
    if (!span.matches(".touched")) span.value = "";
  }
  if (control.closest("#pieces")) $("#confirmed").checked = true;
}

function applyPreset(preset) {
  const rows = all("#pieces tbody tr").filter((row) => field(row, "core").value.trim());
  rows.forEach((row, index) => {
    field(row, "core").value = preset === "cores" ? index + 1 : 1;
    field(row, "level").value = preset === "levels" ? index + 1 : 1;
  });
  $("#confirmed").checked = true;
}

function addRow() {
  const template = $("#own-piece");
  const row = template.content.firstElementChild.cloneNode(true);
  const [slides, shown] = [template.dataset.slides.split(" "), document.getElementById("slide").dataset.id];
  ownRows += 1;
  row.querySelectorAll("input").forEach((input) => (input.name = input.name.replace("KEY", `new${ownRows}`)));
  field(row, "slide").value = slides.includes(shown) ? shown : slides[0];
  field(row, "core").value = new Set(all('[name$=".core"]').map((own) => own.value).filter(Boolean)).size + 1;
  $("#pieces tbody").append(row);
  field(row, "length_mm").focus();
}

document.addEventListener("input", (event) => {
  if (!inForm(event)) return;
  if (event.target.name === "action") return chooseAction(event.target.value);
  follow(event.target);
  arrange();
  if ($("[value=accept]:checked") && $(".differs")) {
    $("[value=edit]").checked = true;
    arrange();
  }
});

document.addEventListener("click", (event) => {
  const [form, button] = [inForm(event), event.target.closest("button[type=button]")];
  if (!form || !button) return;
  if (button.id === "discard") return refresh({ force: form });
  if (button.id === "add-piece") addRow();
  if (button.dataset.preset) applyPreset(button.dataset.preset);
  if (button.id === "none-identified") {
    const open = all('[name*=".findings."]').filter((own) => own.value === "not assessed");
    open.forEach((own) => (own.value = "not identified"));
  }
  arrange();
});

document.addEventListener("collected", (event) => {
  if (!inForm(event)) return;
  const { diagnosis } = event.detail;
  const rows = $("#confirmed:checked") ? (diagnosis.pieces ?? []) : [];
  diagnosis.pieces = rows.filter((row) => row.core.trim()).map((row) => ({ ...row, tumour_mm: row.tumour_mm ?? 0 }));
});

document.addEventListener("restored", (event) => {
  if (!inForm(event)) return;
  $("h3").dataset.restored = "";
  arrange();
});

document.addEventListener("keydown", (event) => {
  const open = $(".entry:not([hidden])") && !document.querySelector("dialog[open]");
  if (open && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    document.getElementById("decide").requestSubmit();
  } else if (event.key === "Enter" && inForm(event) && event.target.matches("input")) {
    event.preventDefault(); // Enter after a number must not sign off the whole specimen
  }
});
