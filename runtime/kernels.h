/* The inner loops, which exist once per instruction set. The scalar ones are the specification.
 *
 * Kernels never allocate. Those that take `begin` and `end` work on that range of items, so that a
 * vector kernel can hand what is left after its last whole vector to the scalar one. */
#ifndef EF_KERNELS_H
#define EF_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arithmetic.h"

#define EF_LANES 4      /* floats in one chunk of a row */
#define EF_BIN_BATCH 64 /* distributions in one call of bin_means */

/* Fixed-point sums are held as floats, divided by this: exact, and below 1. */
#define EF_SUM_UNIT 32768.0f

/* The source rows that make up one target row. */
typedef struct {
    const uint8_t *first;
    ptrdiff_t stride_bytes;
    ptrdiff_t ahead_bytes; /* from these rows to as many that are needed soon, for prefetching */
    const float *weights;
    int count;
} ef_row_taps;

/* How the lanes a, b, c, d of a weighted sum of chunks become channels. */
typedef enum {
    EF_FOLD_THREE, /* a, b, c:         one BGR, RGB or BGRx pixel in a chunk */
    EF_FOLD_ONE,   /* a + b + c + d:   four grey or luma pixels */
    EF_FOLD_TWO,   /* a + c, b + d:    two UV pairs */
    EF_FOLD_YUYV,  /* a + c, b, d:     two pixels that share their chroma */
} ef_fold;

/* Every target pixel is a weighted sum of `chunks` chunks of the row, whatever the pixel format.
 * Chunks that a pixel does not need have zero weights, and may reach into the row's padding. */
typedef struct {
    int32_t *starts; /* [width]: where in the row a pixel's first chunk begins */
    float *weights;  /* [chunks][width][EF_LANES] */
    int width, chunks, chunk_step;
    ef_fold fold;
} ef_column_taps;

/* One channel of a row in which every target pixel is one source byte. Each group of EF_LANES
 * pixels lies within a window of EF_WINDOW bytes, so that one shuffle fetches it. */
#define EF_WINDOW 16
#define EF_NO_BYTE 0x80808000u /* a shuffle's upper three bytes, which then read as zero */
typedef struct {
    int32_t *windows; /* [width / EF_LANES]: where in the row a group's window begins */
    uint32_t *places; /* [width]: EF_NO_BYTE, and the byte's place in its window */
} ef_samples;

/* Scores of shape (classes, anchors), contiguous along the anchors. */
typedef struct {
    const float *values;
    ptrdiff_t class_step;
    int classes;
} ef_score_map;

/* Parallel arrays that grow at `count`. */
typedef struct {
    int32_t *anchors, *class_ids;
    float *scores;
    int count;
} ef_picks;

/* The boxes that NMS has kept so far. */
typedef struct {
    float *x1, *y1, *x2, *y2;
    int32_t *class_ids;
} ef_kept;

/* out[i] is the weighted sum of byte i of each row. */
typedef void ef_blend_rows(const ef_row_taps *taps, int begin, int end, float *out);

/* Writes as many of `channels` as the fold has, limited to 1. */
typedef void ef_blend_columns(const ef_column_taps *taps, const float *row, int begin, int end,
                              float *const channels[3]);

/* The bytes that `samples` names, scaled to 0..1. */
typedef void ef_sample(const ef_samples *samples, const uint8_t *row, int begin, int end,
                       float *out);

/* ef_fixed_blend of two rows of sums. */
typedef void ef_blend_fixed(const float *upper, const float *lower, int lower_weight, int begin,
                            int end, float *out);

/* ef_yuv_pixel of a row. */
typedef void ef_yuv_to_rgb(const ef_yuv_matrix *matrix, float *const yuv[3], int begin, int end,
                           float *const rgb[3]);

/* ef_to_byte of a row, with each pixel's three bytes side by side. */
typedef void ef_pack_bytes(float *const rgb[3], int begin, int end, uint8_t *out);

/* Appends the anchors whose best score is above `threshold`; of equal classes the first wins.
 * Returns false if any score is not finite. */
typedef bool ef_pick(const ef_score_map *map, float threshold, int begin, int end, ef_picks *picks);

/* ef_bin_mean of the first `count` columns of logits[EF_BINS][EF_BIN_BATCH]. May also compute the
 * other columns, so both arrays must be whole. */
typedef void ef_bin_means(const float *logits, int count, float *means);

/* Whether a kept box of the same class overlaps `box` by more than `iou`. */
typedef bool ef_is_suppressed(const ef_kept *kept, int begin, int end, ef_box box, int32_t class_id,
                              float iou);

typedef struct {
    const char *name;
    ef_blend_rows *blend_rows;
    ef_blend_columns *blend_columns;
    ef_sample *sample;
    ef_blend_fixed *blend_fixed;
    ef_yuv_to_rgb *yuv_to_rgb;
    ef_pack_bytes *pack_bytes;
    ef_pick *pick;
    ef_bin_means *bin_means;
    ef_is_suppressed *is_suppressed;
} ef_kernels;

ef_blend_rows ef_blend_rows_scalar;
ef_blend_columns ef_blend_columns_scalar;
ef_sample ef_sample_scalar;
ef_blend_fixed ef_blend_fixed_scalar;
ef_yuv_to_rgb ef_yuv_to_rgb_scalar;
ef_pack_bytes ef_pack_bytes_scalar;
ef_pick ef_pick_scalar;
ef_is_suppressed ef_is_suppressed_scalar;

extern const ef_kernels ef_kernels_scalar, ef_kernels_avx2, ef_kernels_neon;

/* The instruction sets that this CPU has, fastest first; NULL past the last. */
const ef_kernels *ef_available_kernels(int rank);

static inline void ef_append_pick(ef_picks *picks, int anchor, int class_id, float score) {
    picks->anchors[picks->count] = anchor;
    picks->class_ids[picks->count] = class_id;
    picks->scores[picks->count++] = score;
}

/* The vector kernels take exp(x) as 2^n * 2^f with |f| <= 1/2, and 2^f from its Taylor series,
 * (ln 2)^k / k!, highest power first. The relative error is below 2e-7. */
#define EF_LOG2_E 1.44269504f
#define EF_EXP2_FLOOR (-60.0f) /* far below what a sum can show, and far above the denormals */
#define EF_EXP2_TERMS 7
static const float ef_exp2_series[EF_EXP2_TERMS] = {
    1.54035304e-4f, 1.33335581e-3f, 9.61812911e-3f, 5.55041087e-2f,
    0.240226507f,   0.693147181f,   1.0f,
};

#endif
