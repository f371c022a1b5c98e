// Finds objects in images and places their landmarks, in a browser or in Node. Written by esrjax.

const ERRORS = {
  [-2]: "the image's sides must be from 1 to 32,768 pixels",
  [-3]: "the box is empty, not finite, or outside the image",
  [-4]: "`smallest` is too small for this image",
  [-5]: "this model has no detector, so it must be given a box",
};
const PAGE_BYTES = 65536;
const MOST_RESULTS = 1024;

async function read(name) {
  const url = new URL(name, import.meta.url);
  if (url.protocol === "file:") return process.getBuiltinModule("node:fs/promises").readFile(url);
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) throw new Error(`${name} could not be loaded`);
  return response.arrayBuffer();
}

/**
 * Load the model that lies beside this file.
 *
 * An image is `{ data, width, height }` of RGBA bytes, as an `ImageData` is. A result is
 * `{ box, points, uncertainty, confidence }`, in pixels whose centres are whole numbers.
 */
export async function load() {
  const [code, json] = await Promise.all([read("landmarks.wasm"), read("model.json")]);
  const about = JSON.parse(new TextDecoder().decode(json));
  const { exports } = (await WebAssembly.instantiate(code)).instance;
  const { memory } = exports;
  const count = about.landmarks;
  const floats = 3 * count + 5;

  // Past the module's own memory lie an image's description, a box, results, scratch, and pixels.
  const described = memory.buffer.byteLength;
  const [boxAt, resultsAt] = [described + 32, described + 64];
  const scratch = resultsAt + 4 * floats * MOST_RESULTS;

  function put({ data, width, height }) {
    const needed = exports.landmarks_scratch_bytes(width, height);
    if (!needed) throw new RangeError(ERRORS[-2]);
    if (data?.length !== 4 * width * height) throw new RangeError("the data must be RGBA bytes");
    const pixels = scratch + needed;
    const lacking = pixels + data.length - memory.buffer.byteLength;
    if (lacking > 0) memory.grow(Math.ceil(lacking / PAGE_BYTES));
    new Uint8Array(memory.buffer, pixels).set(data);
    new Int32Array(memory.buffer, described).set([pixels, width, height, 4 * width, 4]);
  }

  function results(found) {
    if (found < 0) throw new RangeError(ERRORS[found]);
    return Array.from({ length: found }, (_, index) => {
      const row = [...new Float32Array(memory.buffer, resultsAt + 4 * floats * index, floats)];
      return {
        box: row.slice(0, 4),
        points: Array.from({ length: count }, (_, i) => row.slice(4 + 2 * i, 6 + 2 * i)),
        uncertainty: row.slice(4 + 2 * count, -1),
        confidence: row.at(-1),
      };
    });
  }

  return {
    ...about,

    /** Every object of at least `smallest` pixels, the most certain first. */
    alignAll(image, { smallest = 0 } = {}) {
      put(image);
      return results(exports.landmarks_align_all(described, smallest, resultsAt, MOST_RESULTS, scratch));
    },

    /** The object in the box `[left, top, right, bottom]`. */
    align(image, [left, top, right, bottom]) {
      put(image);
      new Float32Array(memory.buffer, boxAt).set([left, top, right, bottom]);
      return results(exports.landmarks_align(described, boxAt, resultsAt, scratch))[0];
    },

    /** The `last` frame's results in this frame, with no search. Check their confidence. */
    follow(image, last) {
      put(image);
      return last.flatMap(({ box, points }) => {
        new Float32Array(memory.buffer, resultsAt).set([...box, ...points.flat()]);
        return results(exports.landmarks_follow(described, resultsAt, scratch));
      });
    },
  };
}
