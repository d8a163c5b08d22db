/* Camera bytes to the network's input in one pass: resize, pad, colour and layout. */
#ifndef EF_LETTERBOX_H
#define EF_LETTERBOX_H

#include "kernels.h"

#define EF_MAX_SIDE (1 << 20) /* keeps every offset within a row far inside an int */

typedef enum { EF_BGR, EF_RGB, EF_BGRX, EF_GREY, EF_NV12, EF_YUYV, EF_FORMAT_COUNT } ef_format;

typedef struct {
    ef_format format;
    int frame_height, frame_width, input_height, input_width;
    int left, top, width, height; /* of the content within the input */
    bool area;
} ef_geometry;

typedef struct ef_letterbox ef_letterbox;

const char *ef_format_name(ef_format format);

/* The rows of a frame's buffer, and the bytes per pixel in each. NV12's chroma follows its luma. */
int ef_frame_rows(const ef_geometry *geometry);
int ef_pixel_bytes(ef_format format);

/* NULL if the geometry can be used, otherwise what is wrong with it. */
const char *ef_geometry_problem(const ef_geometry *geometry);

/* Builds the tables and scratch for a usable geometry. NULL if memory runs out. */
ef_letterbox *ef_letterbox_new(const ef_geometry *geometry, const ef_kernels *kernels);
void ef_letterbox_free(ef_letterbox *letterbox);

/* Fills out[3][input_height][input_width] with RGB in 0..1. Only YUV formats read `matrix`. */
void ef_letterbox_run(ef_letterbox *letterbox, const uint8_t *pixels, ptrdiff_t stride_bytes,
                      const ef_yuv_matrix *matrix, float *out);

/* The same picture as out[input_height][input_width][3] in 0..255, for an integer network. */
void ef_letterbox_run_bytes(ef_letterbox *letterbox, const uint8_t *pixels, ptrdiff_t stride_bytes,
                            const ef_yuv_matrix *matrix, uint8_t *out);

#endif
