// The page sends its state to the server and shows the answers. All physics, and all escaping, is done there.

import { State } from "./state.js";

const PAUSE_MS = 200, POLL_MS = 300;
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const fields = all(".field [name]");
const state = new State(new Map(fields.map((field) => [field.name, field.dataset.default])));

let edits = 0, viewing = null, viewPause = 0;
let view = { errors: {}, command: "", job: "" }; // the last answer about the model
let status = { errors: {} }, polls = 0, pollPause = 0; // and that about the runs

async function ask(path, body, signal) {
  const headers = { "Content-Type": "application/json", "X-Pyaspic-Token": localStorage.getItem("key") ?? "" };
  let response;
  try {
    response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("pyaspic explore does not answer. Start it again in the terminal.");
  }
  const answer = await response.json().catch(() => ({ problem: response.statusText }));
  if (!response.ok) throw new Error(answer.problem);
  return answer;
}

function request() {
  return { fields: Object.fromEntries(state.current()) };
}

// Content is replaced only if it differs, so that a selection, an open summary or the focus stays.
const contents = new Map();
function show(id, content, property = "textContent") {
  if (contents.get(id) !== content) byId(id)[property] = content;
  contents.set(id, content);
}

// The inputs

function restore() {
  const address = new URLSearchParams(location.hash.slice(1)), key = address.get("key");
  if (key) localStorage.setItem("key", key);
  address.delete("key");
  state.restore(address);
  for (const field of fields) {
    const text = state.get(field.name);
    // A choice that this server lacks is kept, so that it is refused and not quietly replaced.
    if (field.options && ![...field.options].some((option) => option.value === text)) field.add(new Option(text, text));
    field.value = text;
    if (text !== field.dataset.default) field.closest("details")?.setAttribute("open", "");
  }
  byId("parameters").replaceChildren();
  modelChanged(0);
}

function entered(input) {
  state.set(input.name, input.value);
  for (const twin of document.getElementsByName(input.name)) if (twin !== input) twin.value = input.value;
}

function newRow({ name, symbol, key }) {
  const row = byId("parameter").content.firstElementChild.cloneNode(true);
  const [value, slider, prior] = row.querySelectorAll("input");
  row.dataset.name = row.ariaLabel = slider.ariaLabel = name;
  row.querySelector(".symbol").innerHTML = symbol;
  for (const [input, kind, inputKey] of [[value, "value", `value.${name}`], [prior, "prior", key]]) {
    input.name = inputKey;
    input.ariaLabel = `${kind} of ${name}`;
    input.value = state.get(inputKey);
    input.setAttribute("aria-describedby", (row.querySelector(`.error.of-${kind}`).id = `${kind}.${name}-error`));
  }
  prior.oninput = () => {
    entered(prior);
    modelChanged(PAUSE_MS);
  };
  // A default becomes text on entering its field, so that it can be edited and need not be typed again.
  prior.onfocus = () => {
    if (prior.value || !prior.placeholder.includes("(")) return;
    prior.value = prior.placeholder;
    prior.select();
  };
  prior.onblur = () => (prior.value = state.get(prior.name));
  value.oninput = () => {
    entered(value);
    state.set(`at.${name}`, "");
    pointChanged(PAUSE_MS);
  };
  value.onblur = () => showValue(row);
  slider.oninput = () => {
    state.set(value.name, "");
    state.set(`at.${name}`, slider.value / 100); // in percent, since Firefox moves it by 1 for an arrow key
    pointChanged(0);
  };
  return row;
}

// A slider's place is a quantile of its prior. Before that prior changes, the value there is written down.
function holdValue(event) {
  const row = all(".parameter").find((each) => each.querySelector(".prior").name === event.target.name);
  if (!row?.dataset.value || !state.get(`at.${row.dataset.name}`)) return;
  state.set(`value.${row.dataset.name}`, row.dataset.value);
  state.set(`at.${row.dataset.name}`, "");
}

function showValue(row) {
  const box = row.querySelector(".value");
  if (box !== document.activeElement) box.value = (!box.disabled && state.get(box.name)) || (row.dataset.value ?? "");
  box.style.minWidth = `${Math.min(box.value.length, 24) + 2}ch`;
}

function showParameters(parameters, isCurrent) {
  const list = byId("parameters"), rows = new Map([...list.children].map((row) => [row.dataset.name, row]));
  // The row in use is neither removed nor moved, since either would take the cursor out of it.
  for (const [name, row] of rows) {
    if (!parameters.some((each) => each.name === name) && !row.contains(document.activeElement)) row.remove();
  }
  let previous = null;
  for (const parameter of parameters) {
    const row = rows.get(parameter.name) ?? newRow(parameter);
    const isInPlace = row.isConnected && row.previousElementSibling === previous;
    if (!isInPlace && !row.contains(document.activeElement)) previous ? previous.after(row) : list.prepend(row);
    previous = row;
    const [value, slider, prior] = row.querySelectorAll("input");
    prior.placeholder = parameter.default;
    prior.title = prior.value || parameter.default;
    row.classList.toggle("placeholder", parameter.is_placeholder);
    if (parameter.value === null) continue;
    slider.hidden = value.disabled = !parameter.is_free;
    slider.dataset.track = parameter.track;
    slider.setAttribute("aria-valuetext", (row.dataset.value = parameter.value));
    if (isCurrent && parameter.position !== null) slider.value = 100 * parameter.position;
    showValue(row);
  }
}

function showErrors() {
  const errors = { ...(status.job === view.job ? status.errors : {}), ...view.errors };
  for (const input of all("[aria-describedby]")) {
    const place = byId(input.getAttribute("aria-describedby")), text = errors[input.name] ?? "";
    input.setAttribute("aria-invalid", Boolean(text));
    if (place.textContent === text) continue;
    place.textContent = text;
    if (text) input.closest("details")?.setAttribute("open", "");
  }
}

// The plots

function modelChanged(wait) {
  view = { ...view, command: "", job: "" };
  showStatus();
  viewing?.abort();
  viewing = null;
  pointChanged(wait);
}

function pointChanged(wait) {
  edits += 1;
  document.body.setAttribute("aria-busy", true);
  clearTimeout(viewPause);
  if (wait) viewPause = setTimeout(updateView, wait);
  else updateView();
}

// One request is under way at a time, and the next takes the newest state, so answers never queue up.
async function updateView() {
  if (viewing) return;
  const own = (viewing = new AbortController());
  try {
    for (let edit = -1; edit !== edits; ) {
      edit = edits;
      clearTimeout(viewPause);
      const answer = await ask("view", request(), own.signal);
      if (own.signal.aborted) return;
      showView(answer, edit === edits);
      if (view.job !== status.job) await updateStatus();
      if (own.signal.aborted) return;
    }
    show("problem", "");
  } catch (error) {
    if (own.signal.aborted) return;
    show("problem", error.message);
    byId("plots").classList.add("stale");
  }
  viewing = null;
  document.body.removeAttribute("aria-busy");
}

function showView(answer, isCurrent) {
  view = answer;
  for (const field of fields) field.closest(".field").hidden = view.unused.includes(field.name);
  for (const group of all(".more")) group.hidden = !group.querySelector(".field:not([hidden])");
  show("formula", view.formula, "innerHTML");
  if (view.parameters) showParameters(view.parameters, isCurrent);
  if (view.plots) byId("plots").innerHTML = view.plots;
  byId("plots").classList.toggle("stale", !view.plots);
  showStatus();
}

// The runs, which the server keeps. A result is shown only beside the very model and data that it is of.

async function updateStatus(wait = POLL_MS) {
  const poll = (polls += 1);
  clearTimeout(pollPause);
  const answer = await ask("status", { job: view.job }).catch((error) => {
    show("problem", error.message);
    return { ...status, stage: "", is_busy: false, message: error.message };
  });
  if (poll !== polls) return;
  status = answer;
  showStatus();
  if (status.is_busy) pollPause = setTimeout(updateStatus, wait, Math.min(1.2 * wait, POLL_MS));
}

function showStatus() {
  const { result = "", message = "", stage = "", progress } = view.job && status.job === view.job ? status : {};
  const hadFocus = document.activeElement === byId("cancel");
  show("result", result, "innerHTML");
  show("message", message);
  show("stage", stage);
  show("command", view.command);
  show("runs", status.others ?? "", "innerHTML");
  if (!result) show("saved", "");
  byId("repeat").hidden = !view.command;
  byId("compute").ariaDisabled = !view.command || Boolean(stage);
  byId("cancel").hidden = byId("running").hidden = !stage;
  byId("save").hidden = !result;
  if (hadFocus && !stage) byId("compute").focus();
  if (progress) [byId("progress").max, byId("progress").value] = [progress[1], progress[0]];
  else byId("progress").removeAttribute("value");
  showErrors();
}

async function compute() {
  // A press while the answer to an edit is on its way counts too: the server reads the fields anew.
  if (byId("compute").ariaDisabled === "true" && !document.body.ariaBusy) return;
  polls += 1;
  clearTimeout(pollPause);
  status = { job: view.job, stage: "Starting", others: status.others, errors: {} };
  showStatus();
  const { job, message } = await ask("start", request()).catch((error) => error);
  await updateStatus(POLL_MS / 30);
  if (message) show("message", message);
  else if (job !== view.job) pointChanged(0); // a file of the data has been edited
}

function cancel(job) {
  ask("cancel", { job }).then(() => updateStatus(), (error) => show("message", error.message));
}

async function save() {
  if (byId("save").ariaDisabled === "true") return;
  byId("save").ariaDisabled = true;
  show("saved", "Saving…");
  show("saved", await ask("save", request()).then((answer) => answer.saved, (error) => `Not saved: ${error.message}`));
  byId("save").ariaDisabled = false;
}

for (const field of fields) {
  field.addEventListener(field.options ? "change" : "input", () => {
    entered(field);
    if (field.name === "model") byId("parameters").replaceChildren();
    modelChanged(field.options ? 0 : PAUSE_MS);
  });
}
document.addEventListener("input", holdValue, { capture: true });
byId("compute").onclick = compute;
byId("save").onclick = save;
byId("cancel").onclick = () => cancel(view.job);
byId("runs").onclick = ({ target }) => target.dataset.job && cancel(target.dataset.job);
byId("copy").onclick = () => {
  getSelection().selectAllChildren(byId("command"));
  navigator.clipboard?.writeText(view.command).catch(() => {}); // if that is refused, the text is at least selected
};
// Meanwhile another tab may have begun a run, or an editor changed the data.
window.onfocus = () => {
  pointChanged(0);
  updateStatus();
};
window.onpopstate = () => {
  restore();
  if (localStorage.getItem("key") !== loadedKey) location.reload(); // a new server may offer other data
};
restore();
const loadedKey = localStorage.getItem("key");
