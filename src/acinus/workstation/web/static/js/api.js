// Requests to the server, and telling the person how they went.

const csrf = document.querySelector("meta[name=csrf]");
const UNREACHABLE = "The server cannot be reached. Check that it is running, and try again.";

class Refusal extends Error {
  constructor(status, answer) {
    super(answer?.error ?? (status ? `The server answered with the error ${status}.` : UNREACHABLE));
    this.status = status;
    this.stale = Boolean(answer?.stale);
    if (status === 401) lock();
  }
}

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Refusal(0)));
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
  return response;
}

export async function call(method, url, body) {
  const headers = { "content-type": "application/json", "x-csrf-token": csrf.content };
  const answer = await (await request(url, { method, headers, body: JSON.stringify(body) })).json();
  if (answer.csrf) csrf.content = answer.csrf;
  return answer;
}

/** Resolves to the upload's id. Unlike fetch, XMLHttpRequest tells how much has been sent. */
export function upload(file, progress = () => {}, signal = undefined) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", "/api/uploads");
    sending.setRequestHeader("x-csrf-token", csrf.content);
    sending.responseType = "json";
    sending.upload.onprogress = (event) => progress(event.loaded / event.total);
    sending.onloadend = () => {
      if (sending.status === 200) resolve(sending.response.upload);
      else reject(new Refusal(sending.status, sending.response));
    };
    signal?.addEventListener("abort", () => sending.abort());
    sending.send(file);
  });
}

/** An ended login hides the page, and keeps what was typed in it. */
function lock() {
  const dialog = document.getElementById("lock");
  if (!dialog || dialog.open) return;
  document.body.classList.add("locked");
  dialog.onclose = () => isLocked() && dialog.showModal();
  dialog.showModal();
}

export const isLocked = () => document.body.classList.contains("locked");

export function unlock() {
  document.body.classList.remove("locked");
  document.getElementById("lock").close();
  document.dispatchEvent(new Event("unlocked"));
}

let toastTimer;
export function toast(message, bad = false) {
  const box = document.getElementById("toast");
  box.textContent = message;
  box.classList.toggle("bad", bad);
  box.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.hidePopover(), bad ? 9000 : 1500 + 50 * message.length);
}

export function showSecret(note, secret) {
  const value = document.getElementById("secret-value");
  document.getElementById("secret-note").textContent = note;
  value.value = secret;
  value.closest("dialog").showModal();
  value.select();
}

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
