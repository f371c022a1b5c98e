/* These are clang's defaults. Without them GCC vectorises no loop that holds a minimum. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-trapping-math", "fp-contract=fast")
#endif

#include <math.h>
#include <string.h>

#ifdef __cplusplus
#define restrict __restrict
#endif

/* A loop that is inlined may lose the promise that its arrays do not overlap. */
#ifdef __GNUC__
#define KERNEL static __attribute__((noinline)) void
#define HELPER static inline __attribute__((unused))
#else
#define KERNEL static void
#define HELPER static inline
#endif

/* As many floats as a register holds, but no more than the name says. */
#if defined(__AVX512F__)
#define WIDEST 16
#elif defined(__AVX__)
#define WIDEST 8
#else
#define WIDEST 4
#endif
#ifdef __GNUC__
#define VECTOR(most) __attribute__((vector_size(4 * (most < WIDEST ? most : WIDEST)), aligned(4), may_alias))
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define VECTOR(most)
#define UNROLLED
#endif
typedef float floats16 VECTOR(16);
typedef float floats8 VECTOR(8);
typedef float floats4 VECTOR(4);
typedef float floats1;

HELPER float min_float(float a, float b) { return a < b ? a : b; }
HELPER float max_float(float a, float b) { return a > b ? a : b; }
HELPER int32_t min_int32(int32_t a, int32_t b) { return a < b ? a : b; }
HELPER int32_t max_int32(int32_t a, int32_t b) { return a > b ? a : b; }

HELPER float from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* From float16. The factor is 2 to the difference between the exponents' biases. */
HELPER float widened(uint32_t half) {
  return from_bits((half & 0x8000) << 16 | (half & 0x7fff) << 13) * 5.192296858534828e33f;
}

/* floorf and sqrtf may raise flags or set errno, which keeps a loop from being vectorised. */
HELPER float floored(float value) {
  const int32_t whole = (int32_t)value;
  return (float)(whole - ((float)whole > value));
}

HELPER float root(float value) {
  uint32_t bits;
  float inverse;
  memcpy(&bits, &value, sizeof bits);
  inverse = from_bits(0x5f375a86 - ((bits & 0x7fffffff) >> 1));
  inverse *= 1.5f - 0.5f * value * inverse * inverse;
  inverse *= 1.5f - 0.5f * value * inverse * inverse;
  return value * inverse * (1.5f - 0.5f * value * inverse * inverse);
}
