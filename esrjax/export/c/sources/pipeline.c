/* All that is not printed from JAX: the warp, the pyramid's loop, and the merging of detections. */

#define COUNT LANDMARKS_COUNT
#define LONGEST_SIDE 32768
#define MOST_GUESSES 4096
#define MOST_PIECES 16384
#define MOST_LEVELS 48
#define CELLS (TILE / STRIDE)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

/* Takes an object's own (u, v) to (x, y) + (a + ib)(hand u + iv). */
typedef struct { float a, b, x, y, hand; } frame;
typedef struct { frame place; float score; } guess;
typedef struct { int left, top, right, bottom; } region;

typedef struct {
  uint8_t work[LARGER(PREDICT_BYTES, DETECT_BYTES)];
  float cells[CELLS * CELLS * 7], row[3 * COUNT + 1];
  guess guesses[MOST_GUESSES], objects[MOST_GUESSES];
  int32_t places[SIDE], across[SIDE], down[SIDE];
  uint16_t sums[4 * REACH];
  uint8_t crop[WIDTH * HEIGHT], tile[TILE * TILE * PLANES], plane[(REACH + 1) * (REACH + 1)];
  uint8_t done[MOST_PIECES];
} memory;

HELPER float clamped(float value, float low, float high) { return min_float(max_float(value, low), high); }
HELPER float size_of(frame f) { return sqrtf(f.a * f.a + f.b * f.b); }

HELPER frame frame_at(float a, float b, float x, float y) {
  const frame f = {a, b, x, y, 1};
  return f;
}

HELPER frame composed(frame outer, frame inner) {
  const float b = outer.hand * inner.b, u = outer.hand * inner.x;
  const frame f = {outer.a * inner.a - outer.b * b, outer.b * inner.a + outer.a * b,
                   outer.x + outer.a * u - outer.b * inner.y,
                   outer.y + outer.b * u + outer.a * inner.y, outer.hand * inner.hand};
  return f;
}

/* The warp. */

/* Add a row's brightness to `sums`, or with a `colour` from 0 to 2 that channel. */
HELPER void add_row(const uint8_t *restrict row, int apart, int colour, int count, uint16_t *restrict sums) {
  if (colour >= 0)
    for (int x = 0; x < count; x++) sums[x] += row[x * apart + colour];
  else
    for (int x = 0; x < count; x++)
      sums[x] += (uint16_t)(77 * row[x * apart] + 150 * row[x * apart + 1] + 29 * row[x * apart + 2] + 128) >> 8;
}

/* A plane whose pixels are each the mean of `n` x `n` of the image's, which lie `skip` apart. */
static void reduce(const landmarks_image *image, int left, int top, int n, int skip, int colour,
                   int width, int height, memory *m) {
  const int apart = skip * image->channels;
  const int count = min_int32(n * width, (image->width - 1 - left) / skip + 1);
  uint16_t *restrict sums = m->sums;
  colour = image->channels == 1 ? 0 : colour;
  for (int y = 0; y < height; y++) {
    uint8_t *restrict out = m->plane + y * (width + 1);
    memset(sums, 0, sizeof *sums * count);
    for (int dy = 0; dy < n; dy++) {
      const size_t line = min_int32(top + (y * n + dy) * skip, image->height - 1);
      const uint8_t *row = image->pixels + line * image->row_bytes + left * image->channels;
      if (apart == 1) add_row(row, 1, 0, count, sums); /* Constants let each be vectorised. */
      else if (apart == 3 && colour < 0) add_row(row, 3, -1, count, sums);
      else if (apart == 4 && colour < 0) add_row(row, 4, -1, count, sums);
      else add_row(row, apart, colour, count, sums);
    }
    for (int x = count; x < n * width; x++) sums[x] = sums[count - 1];
    if (n == 1) for (int x = 0; x < width; x++) out[x] = (uint8_t)sums[x];
    if (n == 2) for (int x = 0; x < width; x++) out[x] = (uint8_t)((sums[2 * x] + sums[2 * x + 1] + 2) >> 2);
    if (n == 4) for (int x = 0; x < width; x++)
      out[x] = (uint8_t)((sums[4 * x] + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3] + 8) >> 4);
    out[width] = 0;
  }
  memset(m->plane + height * (width + 1), 0, width + 1);
}

/* Bilinear samples, where `f` takes each new pixel. The image's edge is repeated. */
static void warp(const landmarks_image *image, frame f, int colour, int width, int height,
                 uint8_t *out, int pixel_bytes, int row_bytes, memory *m) {
  const float step = size_of(f), half_x = (width - 1) / 2.0f, half_y = (height - 1) / 2.0f;
  const int skip = step < SKIP_FROM ? 1 : (int)(step / HALVE_FROM);
  const int n = step < HALVE_FROM * skip ? 1 : step < 2 * HALVE_FROM * skip ? 2 : 4;
  const frame middle = composed(f, frame_at(1, 0, half_x, half_y));
  const float wide = fabsf(f.a) * half_x + fabsf(f.b) * half_y + 2 * step;
  const float high = fabsf(f.b) * half_x + fabsf(f.a) * half_y + 2 * step;
  const int left = (int)clamped(middle.x - wide, 0, image->width - 1.0f);
  const int top = (int)clamped(middle.y - high, 0, image->height - 1.0f);
  const float cell = (float)(n * skip), first = (n - 1) * skip / 2.0f;
  const int columns = (int)clamped((min_float(middle.x + wide + 1, image->width - 1.0f) - left) / cell + 1, 1, REACH);
  const int rows = (int)clamped((min_float(middle.y + high + 1, image->height - 1.0f) - top) / cell + 1, 1, REACH);
  int32_t *restrict places = m->places, *restrict across = m->across, *restrict down = m->down;
  reduce(image, left, top, n, skip, colour, columns, rows, m);

  /* In 1,024ths of the plane's pixels. Frames are checked to be near enough for that to fit. */
  f = composed(frame_at(1024 / cell, 0, 0.5f, 0.5f), composed(frame_at(1, 0, -left - first, -top - first), f));
  for (int v = 0; v < height; v++, out += row_bytes) {
    const float x0 = f.x - f.b * v, y0 = f.y + f.a * v, dx = f.hand * f.a, dy = f.hand * f.b;
    for (int u = 0; u < width; u++) {
      const int32_t x = min_int32(max_int32((int32_t)(x0 + dx * u), 0), 1024 * (columns - 1));
      const int32_t y = min_int32(max_int32((int32_t)(y0 + dy * u), 0), 1024 * (rows - 1));
      places[u] = (y >> 10) * (columns + 1) + (x >> 10), across[u] = x & 1023, down[u] = y & 1023;
    }
    for (int u = 0; u < width; u++) {
      const uint8_t *p = m->plane + places[u], *q = p + columns + 1;
      const int32_t above = 1024 * p[0] + across[u] * (p[1] - p[0]);
      const int32_t below = 1024 * q[0] + across[u] * (q[1] - q[0]);
      out[u * pixel_bytes] = (uint8_t)((1024 * above + down[u] * (below - above) + (1 << 19)) >> 20);
    }
  }
}

/* The cascade. */

static int is_usable(const landmarks_image *image, frame f) {
  const float size = size_of(f), reach = 4 * size + 16;
  return size > 0.5f && size < 100.0f * LARGER(image->width, image->height) && f.x > -reach &&
         f.y > -reach && f.x < image->width + reach && f.y < image->height + reach;
}

static void fit(const landmarks_image *image, frame f, landmarks_result *result, memory *m) {
  const float step = 1 / BOX_PIXELS, half = size_of(f) / 2;
  const frame cut = composed(f, frame_at(step, 0, -step * (WIDTH - 1) / 2, -step * (HEIGHT - 1) / 2));
  const float square[4] = {f.x - half, f.y - half, f.x + half, f.y + half};
  warp(image, cut, -1, WIDTH, HEIGHT, m->crop, 1, WIDTH, m);
  predict(m->crop, m->row, m->work);
  for (int i = 0; i < COUNT; i++) {
    const frame point = composed(cut, frame_at(1, 0, m->row[2 * i], m->row[2 * i + 1]));
    result->points[i][0] = point.x, result->points[i][1] = point.y;
    result->uncertainty[i] = HAS_UNCERTAINTY ? m->row[2 * COUNT + 1 + i] * 2 * half * step : NAN;
  }
  result->confidence = m->row[2 * COUNT];
  for (int side = 0; side < 4; side++) { /* An upright model's box lies loosely around its points. */
    const float sign = side < 2 ? -1.0f : 1.0f;
    float furthest = -HUGE_VALF;
    for (int i = 0; i < COUNT; i++) furthest = max_float(sign * result->points[i][side % 2], furthest);
    result->box[side] = UPRIGHT ? sign * (furthest + PADDING * 2 * half) : square[side];
  }
}

/* The frame in which the mean shape lies closest to the points. A lone point is `like` another. */
static frame fitted(const landmarks_result *result, frame like) {
  float u = 0, v = 0, x = 0, y = 0, spread = 0, a = 0, b = 0;
  for (int i = 0; i < COUNT; i++) {
    u += MEAN[2 * i] / COUNT, v += MEAN[2 * i + 1] / COUNT;
    x += result->points[i][0] / COUNT, y += result->points[i][1] / COUNT;
  }
  for (int i = 0; i < COUNT; i++) {
    const float du = like.hand * (MEAN[2 * i] - u), dv = MEAN[2 * i + 1] - v;
    const float dx = result->points[i][0] - x, dy = result->points[i][1] - y;
    spread += du * du + dv * dv, a += du * dx + dv * dy, b += du * dy - dv * dx;
  }
  if (spread > LEAST_SPREAD * COUNT) like.a = a / spread, like.b = b / spread;
  like.x = x, like.y = y;
  return composed(like, frame_at(1, 0, -u, -v));
}

/* Fit about a detection, and return its new score. An upright model tries either end and hand. */
static float judge(const landmarks_image *image, guess *g, landmarks_result *result, memory *m) {
  const frame found = composed(g->place, frame_at(PLACEMENT[0], PLACEMENT[1], PLACEMENT[2], PLACEMENT[3]));
  float best = -1;
  g->place = found;
  for (int way = 0; way < UPRIGHT * (2 + 2 * HANDED) && is_usable(image, found); way++) {
    frame tried = composed(found, frame_at(way % 2 ? -1.0f : 1.0f, 0, 0, 0));
    tried.hand = way < 2 ? 1.0f : -1.0f;
    fit(image, tried, result, m);
    if (result->confidence * (way % 2 ? OPPOSITE : 1) > best)
      best = result->confidence * (way % 2 ? OPPOSITE : 1), g->place = fitted(result, tried);
  }
  if (!is_usable(image, g->place)) return -HUGE_VALF;
  fit(image, g->place, result, m);
  return g->score + SAY * logf(max_float(result->confidence, WORST_FIT) / NEUTRAL);
}

/* The pyramid. Its levels are cut into pieces, and those are packed into tiles. */

typedef struct { int start, length, first, last; } run; /* In cells. It owns `first` to `last`. */
typedef struct { frame to_image; run rows, columns; int top, left; } piece;

static int runs_in(float pixels) {
  const int beyond = (int)ceilf(pixels / STRIDE) + 2 * RIM - CELLS, each = CELLS - 2 * OVERLAP;
  return 1 + max_int32(beyond + each - 1, 0) / each;
}

static run run_of(float pixels, int index) {
  const int start = index * (CELLS - 2 * OVERLAP) - RIM, left = (int)ceilf(pixels / STRIDE) + RIM - start;
  const run r = {start, min_int32(left, CELLS), index ? OVERLAP : 0, left > CELLS ? CELLS - OVERLAP : left};
  return r;
}

/* Lay a piece as high as it will go on the `skyline` of those before it. */
static int pack(piece *p, int *skyline) {
  p->top = CELLS;
  for (int left = 0; left + p->columns.length <= CELLS; left++) {
    int top = 0;
    for (int x = 0; x < p->columns.length; x++) top = max_int32(top, skyline[left + x]);
    if (top < p->top) p->top = top, p->left = left;
  }
  if (p->top + p->rows.length > CELLS) return 0;
  for (int x = 0; x < p->columns.length; x++) skyline[p->left + x] = p->top + p->rows.length;
  return 1;
}

static int extreme(const guess *guesses, int count, float sign) {
  int best = 0;
  for (int i = 1; i < count; i++)
    if (sign * guesses[i].score > sign * guesses[best].score) best = i;
  return best;
}

/* Keep the piece's guesses above the `floor`: the `most` best, and given a box only those in it. */
static int collect(const piece *p, float floor, const float *box, int count, int most, memory *m) {
  int worst;
  for (int y = p->top + p->rows.first; y < p->top + p->rows.last; y++)
    for (int x = p->left + p->columns.first; x < p->left + p->columns.last; x++) {
      const float *cell = m->cells + 7 * (y * CELLS + x);
      if (!(cell[0] > floor)) continue;
      const frame in_piece = frame_at(cell[1], cell[4], cell[3] - STRIDE * p->left, cell[6] - STRIDE * p->top);
      const guess g = {composed(p->to_image, in_piece), cell[0]};
      if (box && (g.place.x < box[0] || g.place.y < box[1] || g.place.x > box[2] || g.place.y > box[3])) continue;
      if (count < most) m->guesses[count++] = g;
      else if (g.score > m->guesses[worst = extreme(m->guesses, count, -1)].score) m->guesses[worst] = g;
    }
  return count;
}

static int scan(const landmarks_image *image, region r, float smallest, float largest, const float *box, memory *m) {
  const float octaves = logf(largest / smallest) / logf(2) - 2 * SEEN;
  const int levels = 1 + (int)clamped(ceilf(LEVELS_AN_OCTAVE * octaves), 0, MOST_LEVELS);
  const int most = box ? GUESSES_IN_A_BOX : MOST_GUESSES;
  int count = 0;
  memset(m->done, 0, sizeof m->done);
  for (;;) {
    piece pieces[CELLS];
    int skyline[CELLS] = {0}, packed = 0, number = 0;
    memset(m->tile, 0, sizeof m->tile);
    for (int level = 0; level < levels; level++) {
      const float step = smallest / SPAN * expf(logf(2) * (SEEN + (float)level / LEVELS_AN_OCTAVE));
      const float wide = (r.right - r.left) / step, high = (r.bottom - r.top) / step;
      const int across = runs_in(wide), total = across * runs_in(high);
      for (int i = 0; i < total && number < MOST_PIECES && packed < CELLS; i++, number++) {
        piece *p = pieces + packed;
        p->rows = run_of(high, i / across), p->columns = run_of(wide, i % across);
        if (m->done[number] || !pack(p, skyline)) continue;
        p->to_image = frame_at(step, 0, r.left + step * (STRIDE * p->columns.start + 0.5f) - 0.5f,
                               r.top + step * (STRIDE * p->rows.start + 0.5f) - 0.5f);
        for (int plane = 0; plane < PLANES; plane++)
          warp(image, p->to_image, PLANES > 1 ? plane : -1, STRIDE * p->columns.length, STRIDE * p->rows.length,
               m->tile + PLANES * STRIDE * (p->top * TILE + p->left) + plane, PLANES, PLANES * TILE, m);
        m->done[number] = 1, packed++;
      }
    }
    if (!packed) return count;
    detect(m->tile, m->cells, m->work);
    for (int i = 0; i < packed; i++) count = collect(pieces + i, box ? -HUGE_VALF : FAINTEST, box, count, most, m);
  }
}

/* Merging. The best guess gathers those that agree with it, and drops the others that it covers. */

static int merge(int count, float least, memory *m) {
  int found = 0;
  while (count) {
    const guess best = m->guesses[extreme(m->guesses, count, 1)];
    const float size = size_of(best.place), a = best.place.a / size / size, b = best.place.b / size / size;
    float total = 0, log_size = 0, votes[VOTES], score = 0;
    frame mean = frame_at(0, 0, 0, 0);
    int kept = 0, voters = 0;
    if (!(best.score > least)) break;
    for (int i = 0; i < count; i++) {
      const guess g = m->guesses[i];
      const float dx = g.place.x - best.place.x, dy = g.place.y - best.place.y, ratio = size_of(g.place) / size;
      const float apart = size_of(frame_at((a * dx + b * dy) / OBJECT_WIDTH, (a * dy - b * dx) / OBJECT_HEIGHT, 0, 0));
      const float growth = max_float(ratio, 1 / ratio);
      if (apart < SAME_PLACE && growth < SAME_SIZE && a * g.place.a + b * g.place.b > SAME_WAY * ratio) {
        const float chance = 1 / (1 + expf(min_float(-g.score, 20))), weight = chance * chance * chance;
        int slot = voters < VOTES ? voters++ : VOTES;
        total += weight, log_size += weight * logf(ratio);
        mean.a += weight * g.place.a, mean.b += weight * g.place.b, mean.x += weight * dx, mean.y += weight * dy;
        for (; slot > 0 && votes[slot - 1] < g.score; slot--)
          if (slot < VOTES) votes[slot] = votes[slot - 1];
        if (slot < VOTES) votes[slot] = g.score;
      }
      if (apart > COVERED * max_float(ratio, 1) || growth > COVERED_SIZE) m->guesses[kept++] = g;
    }
    count = kept;
    if (!voters) continue;
    for (int i = 0; i < VOTES; i++) score += (i < voters ? votes[i] : min_float(FAINTEST, votes[voters - 1])) / VOTES;
    mean.a /= total, mean.b /= total;
    const float gain = size * expf(log_size / total) / size_of(mean);
    m->objects[found].place = frame_at(gain * mean.a, gain * mean.b, best.place.x + mean.x / total, best.place.y + mean.y / total);
    m->objects[found].score = score;
    found += score > least;
  }
  return found;
}

static int is_same(const landmarks_result *one, const landmarks_result *other, float size) {
  float total = 0;
  for (int i = 0; i < COUNT; i++)
    total += size_of(frame_at(one->points[i][0] - other->points[i][0], one->points[i][1] - other->points[i][1], 0, 0));
  return total < SAME_OBJECT * size * COUNT;
}

HELPER float area(float left, float top, float right, float bottom) {
  return max_float(right - left, 0) * max_float(bottom - top, 0);
}

/* For an upright model: of the objects that a box could be drawn around, the one that fills it. */
static void find_in(const landmarks_image *image, const float *box, landmarks_result *result, memory *m) {
  const float side = max_float(box[2] - box[0], box[3] - box[1]), room = CONTEXT * side;
  const float near[4] = {box[0] - side / 10, box[1] - side / 10, box[2] + side / 10, box[3] + side / 10};
  const region r = {(int)clamped(box[0] - room, 0, image->width - 1.0f), (int)clamped(box[1] - room, 0, image->height - 1.0f),
                    (int)clamped(box[2] + room, 1, (float)image->width), (int)clamped(box[3] + room, 1, (float)image->height)};
  const float diagonal = size_of(frame_at(box[2] - box[0], box[3] - box[1], 0, 0));
  const int count = merge(scan(image, r, LOOSEST * side, TIGHTEST * diagonal, near, m), -HUGE_VALF, m);
  const float rivals = count ? min_float(m->objects[extreme(m->objects, count, 1)].score, SURE) : 0;
  float best = -HUGE_VALF;
  for (int i = 0; i < count; i++) {
    landmarks_result tried;
    float score = m->objects[i].score < rivals ? -HUGE_VALF : judge(image, m->objects + i, &tried, m);
    if (!(score > best)) continue;
    const float *own = tried.box;
    const float shared = area(max_float(own[0], box[0]), max_float(own[1], box[1]), min_float(own[2], box[2]), min_float(own[3], box[3]));
    score += 3 * logf(shared / (area(own[0], own[1], own[2], own[3]) + area(box[0], box[1], box[2], box[3]) - shared) + 0.05f);
    if (score > best) best = score, *result = tried;
  }
}

/* The interface. */

static int check(const landmarks_image *image, const void *results, const void *scratch) {
  if (!image || !image->pixels || !results || !scratch) return LANDMARKS_NULL_POINTER;
  if (image->channels != 1 && image->channels != 3 && image->channels != 4) return LANDMARKS_BAD_IMAGE;
  if (!landmarks_scratch_bytes(image->width, image->height)) return LANDMARKS_BAD_IMAGE;
  return image->row_bytes < image->width * image->channels ? LANDMARKS_BAD_IMAGE : 0;
}

static memory *aligned(void *scratch) {
  return (memory *)(void *)((uint8_t *)scratch + (ALIGNMENT - (uintptr_t)scratch % ALIGNMENT));
}

static frame frame_of(const float *box) {
  return frame_at(sqrtf(area(box[0], box[1], box[2], box[3])), 0, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2);
}

size_t landmarks_scratch_bytes(int width, int height) {
  const int allowed = width > 0 && height > 0 && width <= LONGEST_SIDE && height <= LONGEST_SIDE;
  return allowed ? sizeof(memory) + ALIGNMENT : 0;
}

int landmarks_align(const landmarks_image *image, const float box[4], landmarks_result *result, void *scratch) {
  const int error = box ? check(image, result, scratch) : LANDMARKS_NULL_POINTER;
  if (error) return error;
  const float own[4] = {box[0], box[1], box[2], box[3]}; /* The box may be the result's. */
  const int meets = own[2] > -0.5f && own[3] > -0.5f && own[0] < image->width - 0.5f && own[1] < image->height - 0.5f;
  const float longest = max_float(own[2] - own[0], own[3] - own[1]);
  if (!meets || longest > 100.0f * LARGER(image->width, image->height)) return LANDMARKS_BAD_BOX;
  if (!is_usable(image, frame_of(own))) return LANDMARKS_BAD_BOX;
  fit(image, frame_of(own), result, aligned(scratch));
  if (UPRIGHT && HAS_DETECTOR) find_in(image, own, result, aligned(scratch));
  else memcpy(result->box, own, sizeof own);
  return 1;
}

int landmarks_align_all(const landmarks_image *image, float smallest, landmarks_result *results, int most, void *scratch) {
  const int error = check(image, results, scratch);
  if (error) return error;
  const float size = sqrtf((float)image->width * image->height), zoom = size / PHOTO;
  const float least = max_float(SPAN * size / sqrtf(MOST_PIXELS), LEAST_SEARCHED);
  const float whole[4] = {-0.5f, -0.5f, image->width - 0.5f, image->height - 0.5f};
  if (most < 0 || !(smallest == 0 || (smallest >= least && smallest < HUGE_VALF))) return LANDMARKS_BAD_SIZE;
  if (!HAS_DETECTOR) return !WHOLE_IMAGE ? LANDMARKS_NO_DETECTOR : most ? landmarks_align(image, whole, results, scratch) : 0;

  const float longest = 1.25f * LARGER(image->width, image->height);
  const float usual = max_float(max_float(SMALLEST * min_float(zoom, 1), min_float(SMALLEST, LEAST_SIZE)),
                                min_float(size * LEAST_SHARE, SMALLEST * zoom));
  const region r = {0, 0, image->width, image->height};
  memory *m = aligned(scratch);
  smallest = smallest > 0 ? min_float(smallest, longest + least) : max_float(usual, least);
  int count = scan(image, r, smallest, min_float(LARGEST * max_float(zoom, 1), longest), NULL, m), kept = 0;
  for (int i = 0; i < count; i++) /* The smaller a guess, the more places there are for a false alarm. */
    m->guesses[i].score -= DOUBT * logf(max_float(min_float(SMALLEST / PHOTO, LARGE_SHARE) * size / size_of(m->guesses[i].place), 1));
  count = merge(count, HOPEFUL, m);

  /* Insert each fit by its score, unless a better one has come to rest in the same place. */
  for (int i = 0; i < count; i++) {
    landmarks_result tried;
    guess g = m->objects[i];
    int slot = 0, twin = 0;
    if (!((g.score = judge(image, &g, &tried, m)) > SURE)) continue;
    while (slot < kept && m->guesses[slot].score >= g.score) slot++;
    while (twin < kept && !is_same(&tried, results + twin, size_of(twin < slot ? m->guesses[twin].place : g.place))) twin++;
    if (twin < slot || slot == most) continue;
    if (twin == kept) twin = kept < most ? kept++ : kept - 1;
    for (; twin > slot; twin--) results[twin] = results[twin - 1], m->guesses[twin] = m->guesses[twin - 1];
    results[slot] = tried, m->guesses[slot] = g;
  }
  return kept;
}

int landmarks_follow(const landmarks_image *image, landmarks_result *result, void *scratch) {
  const int error = check(image, result, scratch);
  if (error) return error;
  frame like = frame_of(result->box);
  if (UPRIGHT && COUNT == 1) like.a /= 2 * PADDING;
  frame f = fitted(result, like);
  like.hand = -1;
  if (HANDED && size_of(fitted(result, like)) > size_of(f)) f = fitted(result, like);
  if (!is_usable(image, f)) return 0;
  fit(image, f, result, aligned(scratch));
  return 1;
}
