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
  // Without a carcinoma the lengths are set aside, and come back with one.
  const carcinoma = CARCINOMAS.some((name) => facts.has(name));
  for (const input of all('[name$="tumour_mm"], [name$="end_to_end_mm"]')) input.disabled = !carcinoma;
  for (const control of all("[data-suggested]")) control.classList.toggle("differs", differs(control));
  const unconfirmed = facts.has("unconfirmed") && $("#pieces .touched") && !valueOf($('[name$="total_cores"]'));
  $("#confirmed")?.setCustomValidity(unconfirmed ? "Confirm the table, or give core counts instead. Otherwise it is not saved." : "");
}

function chooseAction(action) {
  if (action === "accept" && $(".differs.touched") && !confirm("Replace your entries with the suggestion's?")) {
    $("[value=edit]").checked = true;
  } else if (action === "reject" && !$('.categories .differs, [name$="gleason_score"].differs')) {
    // What is rejected must not be left standing, to be saved by oversight.
    all(".categories [data-suggested]").forEach((box) => (box.checked = false));
    all('[name$="gleason_score"], [name*="percent_pattern"]').forEach((input) => (input.value = ""));
  } else if (action === "accept") {
    for (const control of all("[data-suggested]")) {
      if (control.type === "checkbox") control.checked = control.dataset.suggested === "true";
      else control.value = control.dataset.suggested;
    }
  }
  arrange();
  $("h3").scrollIntoView({ block: "start" });
}

/** What follows from one entry, so that the reader need not clear the rest by hand. */
function follow(control) {
  if (control === category("benign") && control.checked) {
    CARCINOMAS.forEach((name) => (category(name).checked = false));
  } else if (control.checked && control.closest(".categories") && control.value !== "high_grade_pin") {
    category("benign").checked = false;
    if (control.value === "intraductal_carcinoma") $('[name$=".intraductal"]').value = "present";
  }
  if (control.id === "confirmed") $("#pieces").scrollIntoView({ block: "nearest" }); // it must be seen to be confirmed
  if (control.name.endsWith("gleason_score")) {
    all('[name*="percent_pattern"]:not(.touched)').forEach((input) => (input.value = ""));
  }
  if (control.name.endsWith("tumour_mm")) {
    const span = field(control.closest("tr"), "end_to_end_mm");
    if (!span.matches(".touched")) span.value = "";
  }
}

function applyPreset(preset) {
  const rows = all("#pieces tbody tr").filter((row) => field(row, "core").value.trim());
  const slides = rows.map((row) => field(row, "slide").value);
  rows.forEach((row, index) => {
    const onSlide = slides.slice(0, index + 1).filter((slide) => slide === slides[index]).length;
    const place = {
      cores: [index + 1, 1],
      levels: [1, index + 1],
      fragments: [1, 1],
      slides: [onSlide, [...new Set(slides)].indexOf(slides[index]) + 1],
    };
    [field(row, "core").value, field(row, "level").value] = place[preset];
  });
  $("#confirmed").checked = true;
  follow($("#confirmed"));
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
  arrange();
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
    $(".findings").scrollIntoView({ block: "nearest" });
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
