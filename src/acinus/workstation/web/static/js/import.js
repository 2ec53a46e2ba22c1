// The import page: slides from this computer, one after another, and folders on the server.

import { byId as $, call, element, upload } from "./api.js";
import { showProblem, valuesOf } from "./forms.js";
import { refresh } from "./live.js";

const waiting = new Map();
let sending = false;

function add(files) {
  if (!waiting.size) $("chosen").querySelectorAll("tbody").forEach((row) => row.remove());
  const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });
  for (const file of [...files].sort(byName)) {
    const row = $("file-row").content.firstElementChild.cloneNode(true);
    const stop = new AbortController();
    row.querySelector(".name").textContent = file.name;
    row.querySelector("button").onclick = () => {
      stop.abort();
      waiting.delete(row);
      row.remove();
      update();
    };
    waiting.set(row, { file, stop });
    $("chosen").append(row);
  }
  update();
}

function update() {
  $("chosen").hidden = !$("chosen").tBodies.length;
  $("send").disabled = sending || !waiting.size;
  $("upload").classList.toggle("dirty", waiting.size > 0);
}

async function send(row, item, patient) {
  const [bar, outcome] = [row.querySelector("progress"), row.querySelector(".outcome")];
  const fields = [...row.querySelectorAll("[data-field]")];
  const say = (kind, ...parts) => {
    outcome.className = `outcome small ${kind}`;
    outcome.replaceChildren(...parts);
  };
  const progress = (share) => {
    bar.value = share;
    say("muted", `${Math.floor(100 * share)}% of ${(item.file.size / 2 ** 20).toFixed(1)} MB`);
  };
  try {
    bar.hidden = false;
    // After a refusal the file is still on the server, so only the details are sent again.
    item.upload ??= await upload(item.file, progress, item.stop.signal);
    const details = Object.fromEntries(fields.map((field) => [field.dataset.field, field.value]));
    const filed = await call("POST", "/api/slides", { ...patient, ...details, upload: item.upload, name: item.file.name });
    say(filed.outcome === "duplicate" ? "warn" : "good", `${filed.message} `, linkTo(filed));
    [...fields, row.querySelector("button")].forEach((control) => (control.disabled = true));
    waiting.delete(row);
    refresh().catch(() => {});
  } catch (error) {
    if (error.status === 404) item.upload = undefined;
    say("bad", error.message);
  } finally {
    bar.hidden = true;
  }
}

const linkTo = (filed) => element("a", { href: `/cases/${filed.case_id}?slide=${filed.slide_id}` }, "Open the case");

$("files").onchange = ({ target }) => {
  add(target.files);
  target.value = "";
};
// Most of a case's cores are sampled alike, so a choice runs down to the rows not yet chosen.
$("chosen").onchange = ({ target }) => {
  const choices = [...$("chosen").querySelectorAll("select:enabled")];
  if (!choices.includes(target)) return;
  target.dataset.chosen = "";
  for (const below of choices.slice(choices.indexOf(target) + 1)) {
    if ("chosen" in below.dataset) break;
    below.value = target.value;
  }
};
$("drop").ondragenter = () => $("drop").classList.add("over");
$("drop").ondragleave = $("drop").ondrop = () => $("drop").classList.remove("over");

$("upload").onsubmit = async (event) => {
  event.preventDefault();
  if (sending) return;
  const patient = valuesOf($("upload"));
  sending = true;
  update();
  for (const [row, item] of [...waiting]) if (waiting.has(row)) await send(row, item, patient);
  sending = false;
  // The next slides must not go to this patient by oversight.
  if (!waiting.size) $("upload").querySelectorAll("input[name]").forEach((input) => (input.value = ""));
  update();
};

$("batch").onsubmit = async (event) => {
  event.preventDefault();
  const [form, [file]] = [$("batch"), $("table").files];
  const line = (className, text) => element("li", { className }, text);
  showProblem(form, "");
  form.ariaBusy = "true";
  $("imported").replaceChildren(line("muted", "Importing…"));
  try {
    const table = file ? await upload(file) : null;
    const { slides, notes } = await call("POST", "/api/imports", { ...valuesOf(form), table });
    const others = slides.filter((slide) => slide.outcome !== "imported");
    others.sort((a, b) => (a.outcome !== "refused") - (b.outcome !== "refused"));
    const left = others.filter((slide) => ["refused", "duplicate"].includes(slide.outcome));
    $("imported").replaceChildren(
      line("strong", `Imported ${slides.length - left.length} of ${slides.length}.`),
      ...notes.map((note) => line("warn", note)),
      ...others.map((slide) => line(slide.outcome === "refused" ? "bad" : "muted", `${slide.name}: ${slide.message}`)),
    );
    refresh().catch(() => {});
  } catch (error) {
    $("imported").replaceChildren();
    showProblem(form, error.message);
    $("table").value = ""; // a browser will not send a file again that has changed since it was chosen
    if (file) $("table").required = true;
  } finally {
    form.ariaBusy = null;
  }
};
