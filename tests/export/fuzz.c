/* Random images and boxes. Every buffer is as small as is allowed, for the sanitisers to guard. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "landmarks.h"

static float any_number(void) {
  const float odd[] = {NAN, INFINITY, -INFINITY, 1e30f, -1e30f, 3e9f, 5000, -5000, 1e-30f, 0};
  return rand() % 5 ? rand() % 30000 / 100.0f - 100 : odd[rand() % 10];
}

int main(void) {
  int fitted = 0, refused = 0;
  for (int turn = 0; turn < 150; turn++) {
    const int width = 1 + rand() % (turn % 3 ? 120 : 3), height = 1 + rand() % 120;
    const int channels = "\1\3\4"[rand() % 3], row_bytes = width * channels + rand() % 5;
    const size_t bytes = (size_t)row_bytes * (height - 1) + width * channels;
    uint8_t *pixels = malloc(bytes), *scratch = malloc(landmarks_scratch_bytes(width, height) + 1);
    landmarks_result *result = malloc(sizeof *result);
    landmarks_image image = {pixels, width, height, row_bytes, channels};
    const float left = turn % 2 ? any_number() : 0, top = turn % 2 ? any_number() : 0;
    const float box[4] = {left, top, left + fabsf(any_number()), top + fabsf(any_number())};
    for (size_t i = 0; i < bytes; i++) pixels[i] = turn % 7 ? rand() : 255;

    const int count = turn % 4 == 1 || turn % 30 == 0 ? landmarks_align(&image, box, result, scratch + 1) : 0;
    assert(count <= 0 || (isfinite(result->points[0][0]) && result->confidence <= 1));
    fitted += count > 0, refused += count < 0;
    for (int i = 0; i < 4; i++) result->box[i] = box[i];
    for (int i = 0; i < LANDMARKS_COUNT; i++)
      result->points[i][0] = box[i % 2 * 2], result->points[i][1] = box[1 + i % 3 / 2 * 2];
    assert(landmarks_follow(&image, result, scratch) >= 0);
    if (turn % 50 == 1) assert(landmarks_align_all(&image, turn == 1 ? 1e30f : 0, result, 1, scratch) >= 0);

    assert(landmarks_align_all(&image, NAN, result, 1, scratch) == LANDMARKS_BAD_SIZE);
    assert(landmarks_align_all(&image, 0, result, -1, scratch) == LANDMARKS_BAD_SIZE);
    assert(landmarks_align(&image, (float[]){-1e12f, 0, 1e12f, 1e-9f}, result, scratch) == LANDMARKS_BAD_BOX);
    assert(landmarks_align(NULL, box, result, scratch) == LANDMARKS_NULL_POINTER);
    assert(landmarks_align(&image, NULL, result, scratch) == LANDMARKS_NULL_POINTER);
    assert(landmarks_align(&image, box, result, NULL) == LANDMARKS_NULL_POINTER);
    image.row_bytes = width * channels - 1;
    assert(landmarks_align(&image, box, result, scratch) == LANDMARKS_BAD_IMAGE);
    image.width = turn % 2 ? -width : 2000000000;
    assert(landmarks_align_all(&image, 0, result, 1, scratch) == LANDMARKS_BAD_IMAGE);
    free(pixels), free(scratch), free(result);
  }
  return !(fitted && refused);
}
