"use strict";
const SIZE = 24, MARGIN = 3; // As in train.py.
const PROMPT = "Draw one of these:";
const [pad, message, scores] = ["pad", "status", "scores"].map((id) => document.getElementById(id));
let strokes = [], model, labels;

function trace(context, lines, width, color) {
  Object.assign(context, { lineWidth: width, strokeStyle: color, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const points of lines) {
    context.moveTo(...points[0]);
    for (const point of points) context.lineTo(...point);
  }
  context.stroke();
}

function redraw() {
  const context = pad.getContext("2d");
  context.clearRect(0, 0, pad.width, pad.height);
  trace(context, strokes, 6, getComputedStyle(pad).color);
}

// The strokes, scaled to fill a small square, as the network saw them in training.
function pixels() {
  const ranges = [0, 1].map((axis) => {
    const places = strokes.flat().map((point) => point[axis]);
    return [Math.min(...places), Math.max(...places)];
  });
  const scale = (SIZE - 2 * MARGIN) / Math.max(1, ...ranges.map(([low, high]) => high - low));
  const placed = (at, axis) => (at - (ranges[axis][0] + ranges[axis][1]) / 2) * scale + SIZE / 2;
  const context = new OffscreenCanvas(SIZE, SIZE).getContext("2d");
  trace(context, strokes.map((points) => points.map((point) => point.map(placed))), 1.5, "black");
  const { data } = context.getImageData(0, 0, SIZE, SIZE);
  return Float32Array.from({ length: SIZE * SIZE }, (_, n) => data[4 * n + 3] / 255);
}

function show(chances) {
  message.textContent = chances ? labels[chances.indexOf(Math.max(...chances))] : PROMPT;
  scores.replaceChildren();
  labels.forEach((label, n) => {
    const row = scores.insertRow();
    row.appendChild(document.createElement("th")).textContent = label;
    row.insertCell().appendChild(document.createElement("meter")).value = chances?.[n] ?? 0;
    row.insertCell().textContent = chances ? `${Math.round(100 * chances[n])}%` : "";
  });
}

function classify() {
  if (!model) return;
  if (!strokes.length) return show(null);
  show(tf.tidy(() => model.predict({ image: tf.tensor(pixels(), [1, SIZE, SIZE, 1]) }).dataSync()));
}

function extend(event) {
  const zoom = pad.width / pad.clientWidth;
  strokes.at(-1).push([event.offsetX * zoom, event.offsetY * zoom]);
  redraw();
}

pad.addEventListener("pointerdown", (event) => {
  if (!event.isPrimary || event.button !== 0) return;
  pad.setPointerCapture(event.pointerId);
  strokes.push([]);
  extend(event);
});
pad.addEventListener("pointermove", (event) => {
  if (event.isPrimary && strokes.length && pad.hasPointerCapture(event.pointerId)) extend(event);
});
pad.addEventListener("lostpointercapture", classify);
document.getElementById("clear").addEventListener("click", () => {
  strokes = [];
  redraw();
  classify();
});

async function start() {
  labels = await (await fetch("labels.json")).json();
  model = await tf.loadGraphModel("model/model.json");
  classify();
}

start().catch((error) => {
  message.textContent = `The model did not load: ${error.message}`;
});
