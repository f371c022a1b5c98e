import * as ort from "./ort.wasm.bundle.min.mjs";
import { cut } from "./crop.js";

const LOST = 0.05; // Below this confidence the box stays where it was.
const LONGEST_SIDE = 4096; // Phones refuse larger canvases.
const [view, status, photo, camera] = ["view", "status", "photo", "camera"].map((id) => document.getElementById(id));
const frame = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
let model, session, box, points, dragFrom;

const reporting = (task) => (event) => task(event).catch((error) => (status.textContent = `Sorry: ${error.message}`));

function capture(source, width, height) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
  for (const canvas of [frame.canvas, view]) {
    [canvas.width, canvas.height] = [Math.round(width * scale), Math.round(height * scale)];
  }
  frame.drawImage(source, 0, 0, view.width, view.height);
  view.hidden = false;
}

function paint() {
  const context = view.getContext("2d");
  const unit = view.width / view.clientWidth;
  context.drawImage(frame.canvas, 0, 0);
  Object.assign(context, { strokeStyle: "white", fillStyle: "#ffd600", lineWidth: unit });
  if (box) context.strokeRect(box[0] + 0.5, box[1] + 0.5, box[2] - box[0], box[3] - box[1]);
  for (const [x, y] of points ?? []) {
    context.beginPath();
    context.arc(x + 0.5, y + 0.5, 1.8 * unit, 0, 2 * Math.PI);
    context.fill();
  }
}

function centreAndRadius(shape) {
  const mean = (of) => shape.reduce((sum, point) => sum + of(point), 0) / shape.length;
  const [x, y] = [mean(([x]) => x), mean(([, y]) => y)];
  return [x, y, Math.sqrt(mean(([u, v]) => (u - x) ** 2 + (v - y) ** 2))];
}

/** The box in which the model's mean shape would lie where `shape` does. */
function boxAround(shape) {
  const [[x, y, radius], [u, v, meanRadius]] = [shape, model.mean_points].map(centreAndRadius);
  const { width, height, box_pixels } = model.crop;
  const step = meanRadius > 0 ? radius / meanRadius : Math.sqrt((box[2] - box[0]) * (box[3] - box[1])) / box_pixels;
  const [cx, cy, half] = [x + step * ((width - 1) / 2 - u), y + step * ((height - 1) / 2 - v), (step * box_pixels) / 2];
  return [cx - half, cy - half, cx + half, cy + half];
}

async function align() {
  const { pixels, toImage } = cut(frame, box, model.crop);
  const result = await session.run({ crop: new ort.Tensor("uint8", pixels, [model.crop.height, model.crop.width]) });
  const [flat, [confidence]] = [result.points.data, result.confidence.data];
  const found = model.mean_points.map((_, i) => toImage(flat.subarray(2 * i, 2 * i + 2)));
  points = confidence < LOST ? null : found;
  status.textContent = points ? `Confidence ${confidence.toFixed(2)}` : "Nothing found there. Drag another box.";
  view.dispatchEvent(new CustomEvent("landmarks", { detail: { box, pixels, points: found, confidence } }));
}

async function follow(stream) {
  while (video.srcObject === stream) {
    capture(video, video.videoWidth, video.videoHeight);
    if (box && !dragFrom) await align();
    paint();
    if (points && !dragFrom) box = boxAround(points);
    await new Promise(requestAnimationFrame);
  }
}

function reset(message) {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = box = points = null;
  [camera.textContent, status.textContent] = ["Use the camera", message];
}

photo.onchange = reporting(async () => {
  if (!photo.files.length) return;
  const bitmap = await createImageBitmap(photo.files[0], { colorSpaceConversion: "none" });
  reset("Drag a box around the face or object.");
  capture(bitmap, bitmap.width, bitmap.height);
  paint();
});

camera.onclick = reporting(async () => {
  if (video.srcObject) return reset("The camera is off.");
  if (!navigator.mediaDevices) throw new Error("the camera needs https or localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
  reset("Drag a box around the face, and it will be followed.");
  [video.srcObject, camera.textContent] = [stream, "Stop the camera"];
  await video.play();
  await follow(stream);
});

function place({ clientX, clientY }) {
  const { left, top, width, height } = view.getBoundingClientRect();
  return [((clientX - left) * view.width) / width - 0.5, ((clientY - top) * view.height) / height - 0.5];
}

view.onpointerdown = (event) => {
  view.setPointerCapture(event.pointerId);
  [dragFrom, box, points] = [place(event), null, null];
};

view.onpointermove = (event) => {
  if (!dragFrom) return;
  const [[x, y], [u, v]] = [dragFrom, place(event)];
  box = [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];
  paint();
};

view.onpointerup = view.onpointercancel = reporting(async () => {
  dragFrom = null;
  if (box && Math.min(box[2] - box[0], box[3] - box[1]) < 8) box = null;
  if (box && !video.srcObject) await align();
  paint();
});

reporting(async () => {
  ort.env.wasm.numThreads = 1;
  model = await (await fetch("model.json")).json();
  session = await ort.InferenceSession.create("model.onnx");
  document.getElementById("terms").textContent = model.terms;
  photo.disabled = camera.disabled = false;
  status.textContent = "Choose a photo, or use the camera.";
})();
