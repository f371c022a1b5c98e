// The crop recipe of esrjax.crop. A plane is { values, width, height }.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Cut the model's crop about `box` from a 2D canvas context. */
export function cut(context, [left, top, right, bottom], { width, height, box_pixels }) {
  const step = Math.sqrt((right - left) * (bottom - top)) / box_pixels;
  const x0 = (left + right - step * (width - 1)) / 2;
  const y0 = (top + bottom - step * (height - 1)) / 2;
  const [x, columns] = covered(x0, step, width, context.canvas.width);
  const [y, rows] = covered(y0, step, height, context.canvas.height);
  const [plane, reduction] = smoothed(grey(context.getImageData(x, y, columns, rows)), step);
  const pixels = new Uint8Array(width * height).map((_, i) => {
    const [u, v] = [i % width, Math.floor(i / width)];
    return Math.round(sample(plane, (x0 - x + step * u) / reduction, (y0 - y + step * v) / reduction));
  });
  return { pixels, toImage: ([u, v]) => [x0 + step * u, y0 + step * v] };
}

function covered(start, step, count, limit) {
  const first = clamp(Math.floor(start - 3 * step), 0, limit - 1);
  return [first, clamp(Math.ceil(start + (count + 2) * step) + 1, first + 1, limit) - first];
}

function grey({ data, width, height }) {
  const values = new Uint8ClampedArray(width * height);
  for (let i = 0; i < values.length; i++) {
    values[i] = 0.299 * data[4 * i] + 0.587 * data[4 * i + 1] + 0.114 * data[4 * i + 2];
  }
  return { values, width, height };
}

function smoothed(plane, step) {
  let reduction = 1;
  for (; step >= 2.8 * reduction; reduction *= 2) plane = blur(plane, [1, 4, 6, 4, 1], 2);
  const excess = (step / reduction) ** 2 - 1.55 ** 2;
  if (excess > 0.25) {
    const sigma = 0.6 * Math.sqrt(excess);
    const reach = Math.round(3 * sigma);
    const taps = Array.from({ length: 2 * reach + 1 }, (_, i) => Math.exp(-(((i - reach) / sigma) ** 2) / 2));
    plane = blur(plane, taps, 1);
  }
  return [plane, reduction];
}

const blur = (plane, taps, stride) => blurAndTranspose(blurAndTranspose(plane, taps, stride), taps, stride);

function blurAndTranspose({ values, width, height }, taps, stride) {
  const [kept, reach, total] = [Math.ceil(width / stride), taps.length >> 1, taps.reduce((a, b) => a + b)];
  const result = new Float32Array(kept * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < kept; x++) {
      let sum = 0;
      for (let t = 0; t < taps.length; t++) {
        sum += taps[t] * values[y * width + clamp(x * stride + t - reach, 0, width - 1)];
      }
      result[x * height + y] = sum / total;
    }
  }
  return { values: result, width: height, height: kept };
}

function sample({ values, width, height }, x, y) {
  const at = (i, j) => values[clamp(j, 0, height - 1) * width + clamp(i, 0, width - 1)];
  const [i, j] = [Math.floor(x), Math.floor(y)];
  const row = (j) => at(i, j) + (x - i) * (at(i + 1, j) - at(i, j));
  return row(j) + (y - j) * (row(j + 1) - row(j));
}
