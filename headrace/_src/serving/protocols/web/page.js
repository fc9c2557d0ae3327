// Whatever comes from a model reaches the page only as a text node, through `element` or `textContent`.
"use strict";

const ROOT = location.origin + location.pathname.replace(/\/?$/, "/");
const REFRESH_MS = 2000;
const MAX_SAMPLE_VALUES = 200000;
const MAX_SHOWN_CHARACTERS = 200000;
const TONES = { AVAILABLE: "good", START: "busy", LOADING: "busy", UNLOADING: "busy" };

const byId = (id) => document.getElementById(id);
let models = [];
let chosenName = null;
let shown = { path: null, signatures: {} };
let sample = "";

function element(tag, children, className = "") {
  const made = document.createElement(tag);
  made.append(...[children].flat());
  if (className) made.className = className;
  return made;
}

const row = (cells) => element("tr", cells.map((cell) => element("td", cell)));

// Leaves things alone unless they differ, so that focus and selections outlast a refresh.
function fill(id, children) {
  const parent = byId(id);
  const isSame = (child, at) => child.isEqualNode(parent.children[at]);
  if (children.length !== parent.children.length || !children.every(isSame)) {
    parent.replaceChildren(...children);
  }
}

function offer(id, values, fallback) {
  const before = byId(id).value;
  fill(id, values.map((value) => new Option(value, value)));
  byId(id).value = [before, fallback, values[0]].find((value) => values.includes(value));
}

function say(id, text, className) {
  Object.assign(byId(id), { textContent: text, className });
}

const milliseconds = (x) => (x === null ? "–" : `${Number(x.toPrecision(3))} ms`);
const available = (model) =>
  model.model_version_status.filter((x) => x.state === "AVAILABLE").map((x) => x.version);

async function refresh() {
  try {
    const [ready, listing] = await Promise.all([fetch(ROOT + "readyz"), fetch(ROOT + "v1/models")]);
    models = (await listing.json()).models;
    say("health", ready.ok ? "Ready" : "Not ready", ready.ok ? "badge good" : "badge busy");
    await showModels();
  } catch {
    say("health", "Unreachable", "badge bad");
  }
  setTimeout(refresh, REFRESH_MS);
}

function modelButton(model) {
  const versions = available(model);
  const summary = versions.length ? `Serving ${versions.join(", ")}` : "No version is available";
  const button = element("button", [model.name, element("small", summary)]);
  button.setAttribute("aria-current", model.name === chosenName);
  button.onclick = () => {
    chosenName = model.name;
    byId("version").value = byId("signature").value = "";
    byId("request").value = sample;
    byId("reply").textContent = "";
    say("outcome", "Reply", "caption");
    showModels();
  };
  return button;
}

async function showModels() {
  const model = models.find((x) => x.name === chosenName) ?? models[0];
  chosenName = model?.name;
  fill("models", models.map(modelButton));
  byId("no-models").hidden = Boolean(model);
  byId("model").hidden = !model;
  if (!model) return;
  byId("name").textContent = model.name;
  showStatistics(model.statistics);
  fill("versions", model.model_version_status.map((x) => versionRow(x, model.version_labels)));
  offer("version", available(model));
  await loadSignatures();
}

function showStatistics({ requests, errors, mean_ms, p50_ms, p99_ms }) {
  const figures = [
    ["Requests", requests.toLocaleString()],
    ["Errors", errors.toLocaleString()],
    ["Mean latency", milliseconds(mean_ms)],
    ["Median", milliseconds(p50_ms)],
    ["99th percentile", milliseconds(p99_ms)],
  ];
  const card = ([what, value]) => element("div", [element("dt", what), element("dd", value)]);
  fill("statistics", figures.map(card));
}

function versionRow({ version, state, status }, labels) {
  const tone = status.error_message ? "bad" : (TONES[state] ?? "");
  const own = Object.keys(labels).filter((label) => labels[label] === version);
  const badge = element("span", state.toLowerCase(), `badge ${tone}`);
  return row([version, badge, own.join(", "), status.error_message]);
}

async function loadSignatures() {
  const version = byId("version").value;
  const path = version && `v1/models/${encodeURIComponent(chosenName)}/versions/${version}`;
  if (path === shown.path && byId("signature").value) return;
  const loading = (shown = { path, signatures: {} });
  const reply = path && (await fetch(`${ROOT}${path}/metadata`));
  if (reply?.ok) loading.signatures = (await reply.json()).metadata.signature_def.signature_def;
  if (shown !== loading) return;
  const names = Object.keys(shown.signatures).filter((name) => !name.startsWith("__saved_model"));
  offer("signature", names, "serving_default");
  showSignature();
}

const chosenSignature = () => shown.signatures[byId("signature").value];
const dimensions = ({ tensor_shape: shape }) =>
  !shape || shape.unknown_rank ? null : shape.dim.map((dim) => Number(dim.size));

function tensorRow(role, [name, info]) {
  const sizes = dimensions(info)?.map((size) => (size < 0 ? "?" : size));
  const type = String(info.dtype).replace("DT_", "").toLowerCase();
  return row([role, name, type, sizes ? `[${sizes.join(", ")}]` : "any"]);
}

function showSignature() {
  const { inputs = {}, outputs = {}, method_name: method = "" } = chosenSignature() ?? {};
  fill("tensors", [
    ...Object.entries(inputs).map((entry) => tensorRow("Input", entry)),
    ...Object.entries(outputs).map((entry) => tensorRow("Output", entry)),
  ]);
  const takesExamples = inputs.inputs?.dtype === "DT_STRING";
  byId("method").value = (takesExamples && method.match(/(classify|regress)$/)?.[1]) || "predict";
  showRequest();
}

function sampleTensor(info) {
  const sizes = (dimensions(info) ?? [1]).map((size) => (size < 0 ? 1 : size));
  if (sizes.reduce((count, size) => count * (size || 1), 1) > MAX_SAMPLE_VALUES) return [];
  const blank = { DT_STRING: "", DT_BOOL: false }[info.dtype] ?? 0;
  return sizes.reduceRight((inner, size) => Array(size).fill(inner), blank);
}

function showRequest() {
  const [signature, method] = [chosenSignature(), byId("method").value];
  byId("send").disabled = !signature;
  byId("route").textContent = signature ? `POST /${shown.path}:${method}` : "Nothing to call yet";
  const inputs = Object.entries(signature?.inputs ?? {}).map(
    ([name, info]) => `\n    ${JSON.stringify(name)}: ${JSON.stringify(sampleTensor(info))}`,
  );
  const data = method === "predict" ? `"inputs": {${inputs}\n  }` : '"examples": [{"feature": 1.0}]';
  const isEdited = byId("request").value !== sample;
  sample = `{\n  "signature_name": ${JSON.stringify(byId("signature").value)},\n  ${data}\n}`;
  if (!isEdited) byId("request").value = sample;
}

async function send() {
  const start = performance.now();
  say("outcome", "Waiting…", "caption");
  try {
    const request = { method: "POST", body: byId("request").value };
    const reply = await fetch(`${ROOT}${shown.path}:${byId("method").value}`, request);
    const text = await reply.text();
    const rest = text.length > MAX_SHOWN_CHARACTERS ? "…" : "";
    byId("reply").textContent = text.slice(0, MAX_SHOWN_CHARACTERS) + rest;
    const outcome = `${reply.status} in ${milliseconds(performance.now() - start)}`;
    say("outcome", outcome, reply.ok ? "caption good" : "caption bad");
  } catch (error) {
    say("outcome", `No reply: ${error.message}`, "caption bad");
  }
}

function afresh(show) {
  return () => {
    byId("request").value = sample;
    show();
  };
}

byId("version").onchange = loadSignatures;
byId("signature").onchange = afresh(showSignature);
byId("method").onchange = afresh(showRequest);
byId("send").onclick = send;
byId("request").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("send").click();
};
refresh();
