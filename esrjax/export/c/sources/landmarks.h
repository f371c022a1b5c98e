/* Finds objects in photos, and places their landmarks. Written by esrjax.
 *
 * Coordinates are pixels, with integers at their centres and y downward. Nothing here allocates or
 * keeps state, so threads may call it at once, each with its own scratch space. */
#ifndef LANDMARKS_H
#define LANDMARKS_H

#include <stddef.h>
#include <stdint.h>

$description

/* Errors. */
#define LANDMARKS_NULL_POINTER (-1)
#define LANDMARKS_BAD_IMAGE (-2)   /* A side is not from 1 to 32,768, or a row is too short. */
#define LANDMARKS_BAD_BOX (-3)     /* It is empty, not finite, absurdly large, or off the image. */
#define LANDMARKS_BAD_SIZE (-4)    /* `most` is negative, or `smallest` is too small. */
#define LANDMARKS_NO_DETECTOR (-5) /* This model must be given boxes. */

#ifdef __cplusplus
extern "C" {
#endif

/* Rows of grey, RGB or RGBA bytes, so `channels` is 1, 3 or 4. */
typedef struct {
  const uint8_t *pixels;
  int width, height, row_bytes, channels;
} landmarks_image;

/* The box is left, top, right, bottom. The uncertainty is each point's expected error in pixels,
 * or NaN if the model has none. The confidence is from 0 to 1. */
typedef struct {
  float box[4], points[LANDMARKS_COUNT][2], uncertainty[LANDMARKS_COUNT], confidence;
} landmarks_result;

/* The bytes that `scratch` needs, at any alignment. It is 0 for a size that is not allowed. */
size_t landmarks_scratch_bytes(int width, int height);

/* These return the number of results, or a negative error. */

/* The object in a box. */
int landmarks_align(const landmarks_image *image, const float box[4], landmarks_result *result,
                    void *scratch);

/* Up to `most` objects, the most certain first. `smallest` is the least size to look for, in
 * pixels, or 0 for the default. The time goes with its inverse square. */
int landmarks_align_all(const landmarks_image *image, float smallest, landmarks_result *results,
                        int most, void *scratch);

/* Move a `result` of a video's last frame on to this one, with no search. Look for the object
 * again when this returns 0, or when the confidence falls below about 0.1. */
int landmarks_follow(const landmarks_image *image, landmarks_result *result, void *scratch);

#ifdef __cplusplus
}
#endif
#endif
