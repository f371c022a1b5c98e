// Not a module, so that it still runs, and can say what is wrong, when the page is opened from disk.
"use strict";

const LOST = 0.1; // The confidence under which an object is no longer followed.
const LONGEST_SIDE = 4096; // Phones refuse larger canvases.
const SEARCH_EVERY = 12; // Frames, while anything is being followed.
const SETTLED_MS = 1200; // A count must last this long to be announced.
const LEAST_DRAG = 12;
const CAMERA_TROUBLE = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, then start it again.",
  NotFoundError: "No camera was found. Plug one in, or open a photo.",
  NotReadableError: "The camera is busy. Close the program that is using it, then start it again.",
};

const byId = (id) => document.getElementById(id);
const [view, statusLine, photo, camera] = ["view", "status", "photo", "camera"].map(byId);
const frame = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
let model, image, dragFrom;
let found = [];
let zoom = 1; // The source's pixels to one of the frame's.
let turn = 0; // Each new source ends the work of those before it.

function say(message, trouble = false) {
  if (statusLine.textContent !== message) statusLine.textContent = message;
  statusLine.classList.toggle("trouble", trouble);
}

function counted() {
  if (!found.length) return `No ${model.noun} found.`;
  return `${found.length} ${model.noun}${found.length > 1 ? "s" : ""} found.`;
}

const advice = () => (model.needsBox ? " This model needs a box: drag one around the object." : "");

// Showing.

function capture(source, width, height) {
  zoom = Math.max(1, Math.max(width, height) / LONGEST_SIDE);
  const size = { width: Math.ceil(width / zoom), height: Math.ceil(height / zoom) };
  for (const canvas of [frame.canvas, view]) {
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  }
  frame.fillStyle = "white"; // What shows through a transparent picture.
  frame.fillRect(0, 0, view.width, view.height);
  frame.drawImage(source, 0, 0, width / zoom, height / zoom);
  image = frame.getImageData(0, 0, view.width, view.height);
  view.hidden = byId("results").hidden = false;
}

function paint(dragged) {
  const context = view.getContext("2d");
  const unit = view.width / view.clientWidth;
  const circle = ([x, y], radius) => {
    context.beginPath();
    context.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  };
  context.drawImage(frame.canvas, 0, 0);
  Object.assign(context, { fillStyle: "#ffd600", strokeStyle: "#fffa", lineWidth: unit });
  for (const [left, top, right, bottom] of dragged ? [dragged] : found.map(({ box }) => box)) {
    context.strokeRect(left + 0.5, top + 0.5, right - left, bottom - top);
  }
  context.strokeStyle = "#ff4646";
  for (const { box, points, uncertainty } of found) {
    const radius = Math.min(Math.max((box[2] - box[0]) / 12 / Math.sqrt(points.length), 0.8 * unit), 3 * unit);
    points.forEach((point, i) => {
      circle(point, radius);
      context.fill();
      if (!(uncertainty[i] > 3 * radius)) return;
      circle(point, uncertainty[i]);
      context.stroke();
    });
  }
}

// Sources.

function search(options) {
  if (!model.needsBox) return model.alignAll(image, options);
  return [model.align(image, [0, 0, image.width, image.height])].filter((one) => one.confidence > LOST);
}

function stopCamera() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  camera.textContent = "Start the camera";
  return ++turn;
}

async function show(file) {
  if (!file || !model) return;
  const own = stopCamera();
  say(`Looking at ${file.name}…`);
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);
  if (own !== turn) return;
  if (!bitmap) return say(`${file.name} is not a picture that this browser reads. Try a JPEG or PNG.`, true);
  capture(bitmap, bitmap.width, bitmap.height);
  bitmap.close();
  found = search();
  paint();
  say(counted() + advice());
}

const centre = ({ box }) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];

function isSame(one, other) {
  const [[x, y], [u, v]] = [one, other].map(centre);
  return Math.hypot(x - u, y - v) < (one.box[2] - one.box[0]) / 4;
}

async function film(own) {
  let [count, since] = [-1, 0];
  for (let index = 0; own === turn; index++) {
    capture(video, video.videoWidth, video.videoHeight);
    const last = found.length;
    found = model.follow(image, found).filter((one) => one.confidence > LOST);
    if (found.length < last || index % (last ? SEARCH_EVERY : 3) === 0) {
      const smallest = Math.max(24, Math.sqrt(image.width * image.height) / 8);
      found.push(...search(model.noun === "face" ? { smallest } : {}));
    }
    found = found.filter((one, i) => !found.slice(0, i).some((other) => isSame(other, one)));
    if (!dragFrom) paint();
    if (found.length !== count) [count, since] = [found.length, performance.now()];
    if (performance.now() - since > SETTLED_MS) {
      say(`The camera is on. ${counted()}${advice()}`);
      since = Infinity;
    }
    await new Promise((resolve) => requestAnimationFrame(resolve));
  }
}

async function startCamera() {
  const own = stopCamera();
  if (!navigator.mediaDevices) return say("The camera works only on https or localhost. Open a photo instead.", true);
  say("Waiting for you to allow the camera.");
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
    if (own !== turn) return stream.getTracks().forEach((track) => track.stop());
    stream.getVideoTracks()[0].addEventListener("ended", () => {
      stopCamera();
      say("The camera has stopped. Check that it is plugged in, then start it again.", true);
    });
    [video.srcObject, camera.textContent, found] = [stream, "Stop the camera", []];
    await video.play();
    say("The camera is on.");
    await film(own);
  } catch (error) {
    if (own !== turn) return;
    stopCamera();
    say(CAMERA_TROUBLE[error.name] ?? "The camera could not be started. Try again, or open a photo.", true);
  }
}

// Results, in the pixels of the source.

const rounded = (value, digits = 2) => (Number.isFinite(value) ? Number(value.toFixed(digits)) : null);
const placed = (value) => rounded((value + 0.5) * zoom - 0.5);
const cell = (text) => `"${text.replace(/^[=+\-@\t\r']/, "'$&").replaceAll('"', '""')}"`;

function records() {
  return found.map(({ box, points, uncertainty, confidence }) => ({
    box: box.map(placed),
    points: points.map((point) => point.map(placed)),
    uncertainty: uncertainty.map((length) => rounded(length * zoom)),
    confidence: rounded(confidence, 4),
  }));
}

function table() {
  const names = Array.from({ length: model.landmarks }, (_, i) => model.names[i] ?? i);
  const header = ["left", "top", "right", "bottom", ...names.flatMap((name) => [`${name}_x`, `${name}_y`])];
  header.push("confidence", ...names.map((name) => `${name}_uncertainty`));
  const rows = records().map((one) => [one.box, one.points, one.confidence, one.uncertainty].flat(2));
  return [header.map(cell), ...rows].map((row) => `${row.join(",")}\r\n`).join("");
}

async function content(kind) {
  if (kind === "png") return new Promise((resolve) => view.toBlob(resolve));
  return new Blob([kind === "csv" ? table() : JSON.stringify(records())], { type: "text/plain" });
}

async function save(kind) {
  const href = URL.createObjectURL(await content(kind));
  Object.assign(document.createElement("a"), { href, download: `landmarks.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function copy(kind) {
  try {
    await navigator.clipboard.write([new ClipboardItem({ [kind === "png" ? "image/png" : "text/plain"]: content(kind) })]);
    say(`Copied the ${kind === "png" ? "picture" : kind.toUpperCase()}.`);
  } catch {
    say("This browser does not allow copying here. Save it instead.", true);
  }
}

// Events.

byId("open").onclick = () => photo.click();
photo.onchange = () => {
  show(photo.files[0]);
  photo.value = ""; // Or choosing the same photo again would not count as a change.
};
camera.onclick = ({ detail }) => {
  if (detail > 1) return; // The second half of a double click.
  if (!video.srcObject) return startCamera();
  stopCamera();
  say(`The camera is off. ${counted()}`);
};
byId("results").onclick = ({ target: { dataset }, detail }) => {
  if (dataset.save && detail < 2) save(dataset.save);
  if (dataset.copy) copy(dataset.copy);
};
document.onpaste = (event) => show(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  byId("stage").classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") show(event.dataTransfer.files[0]);
};

function boxTo({ clientX, clientY }) {
  const { left, top, width } = view.getBoundingClientRect();
  const [xs, ys] = [[dragFrom.clientX - left, clientX - left], [dragFrom.clientY - top, clientY - top]];
  if (Math.min(Math.abs(xs[1] - xs[0]), Math.abs(ys[1] - ys[0])) < LEAST_DRAG) return null;
  const sides = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  return sides.map((side) => (side * view.width) / width - 0.5);
}

view.onpointerdown = (event) => {
  dragFrom = model.needsBox && event.isPrimary && event.button === 0 ? event : null;
  if (dragFrom) view.setPointerCapture(event.pointerId);
};
view.onpointermove = (event) => dragFrom && paint(boxTo(event));
view.onpointerup = view.onpointercancel = (event) => {
  const box = dragFrom && event.type === "pointerup" && boxTo(event);
  dragFrom = null;
  if (box) {
    found = [model.align(image, box)];
    say(`Placed, with a confidence of ${found[0].confidence.toFixed(2)}.`);
  }
  paint();
};

async function begin() {
  if (location.protocol === "file:") {
    return say("A browser will not run this page from disk. In its folder, run “python -m http.server --bind 127.0.0.1”, and open the address that it gives.", true);
  }
  say("Loading the model…");
  try {
    model = await (await import("./landmarks.js")).load();
  } catch {
    return say("The model did not load. Check that landmarks.js, landmarks.wasm and model.json lie beside this page, then reload it.", true);
  }
  byId("terms").textContent = model.terms;
  view.classList.toggle("boxing", model.needsBox);
  byId("open").disabled = camera.disabled = false;
  say(`Open a photo or start the camera, to place ${model.landmarks} landmarks on each ${model.noun}.`);
}

begin();
