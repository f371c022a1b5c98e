/* Prints the landmarks in a binary PGM or PPM file, a line for each object.
 *
 *     cc -O3 -march=native example.c landmarks.c -lm -o example && ./example photo.ppm */
#include <stdio.h>
#include <stdlib.h>

#include "landmarks.h"

#define MOST 64

/* The header's next number, after any comments. */
static int number(FILE *file) {
  int value = 0;
  char mark[2];
  while (fscanf(file, " %1[#]%*[^\n]", mark) == 1) continue;
  return fscanf(file, "%6d", &value) == 1 ? value : 0;
}

static int fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int count, char **arguments) {
  static landmarks_result results[MOST];
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  const int kind = file && fgetc(file) == 'P' ? fgetc(file) : 0;
  if (kind != '5' && kind != '6') return fail("Give the name of a binary PGM or PPM file.");

  const int width = number(file), height = number(file), channels = kind == '5' ? 1 : 3;
  const size_t needed = landmarks_scratch_bytes(width, height);
  if (!needed || number(file) != 255) return fail("The image must have 8 bits, and a usual size.");
  const size_t bytes = (size_t)width * height * channels;
  uint8_t *pixels = (uint8_t *)malloc(bytes);
  void *scratch = malloc(needed);
  fgetc(file);
  if (!pixels || fread(pixels, 1, bytes, file) != bytes) return fail("The image cannot be read.");

  const landmarks_image image = {pixels, width, height, width * channels, channels};
  const int found = landmarks_align_all(&image, 0, results, MOST, scratch);
  for (int i = 0; i < found; i++) {
    printf("%.3f", results[i].confidence);
    for (int j = 0; j < LANDMARKS_COUNT; j++)
      printf(" %.2f,%.2f", results[i].points[j][0], results[i].points[j][1]);
    printf("\n");
  }
  fclose(file), free(pixels), free(scratch);
  if (found == LANDMARKS_NO_DETECTOR) return fail("This model needs a box: call landmarks_align.");
  return found < 0 ? fail("The search failed.") : 0;
}
