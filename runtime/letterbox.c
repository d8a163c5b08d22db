/* For each target row, source rows are blended byte by byte into one row of floats, which stays in
 * cache while its columns are blended into the output. YUV is resized first and converted after:
 * both steps are linear short of clipping, and there are far fewer pixels to convert.
 *
 * Bilinear on the other formats runs the same kernels in OpenCV's order and fixed point: see
 * ef_fixed_weight. */
#include "letterbox.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64
#define LINES 3 /* two for resizing, and one that is packed into bytes */

/* Pixel x of a channel is the byte at (x >> shift) * step + offset. */
typedef struct {
    int shift, step, offset;
} channel_layout;

typedef struct {
    ef_fold fold;
    int chunk_step, row_shift, channel_count;
    channel_layout channels[3];
} plane_layout;

static const plane_layout three_bytes = {EF_FOLD_THREE, 3, 0, 3, {{0, 3, 0}, {0, 3, 1}, {0, 3, 2}}};
static const plane_layout four_bytes = {EF_FOLD_THREE, 4, 0, 3, {{0, 4, 0}, {0, 4, 1}, {0, 4, 2}}};
static const plane_layout one_byte = {EF_FOLD_ONE, 4, 0, 1, {{0, 1, 0}}};
static const plane_layout uv_pairs = {EF_FOLD_TWO, 4, 1, 2, {{1, 2, 0}, {1, 2, 1}}};
static const plane_layout yuyv = {EF_FOLD_YUYV, 4, 0, 3, {{0, 2, 0}, {1, 4, 1}, {1, 4, 3}}};

static const struct {
    const char *name;
    const plane_layout *planes[2];
    bool blue_first, yuv;
} formats[EF_FORMAT_COUNT] = {
    [EF_BGR] = {"bgr", {&three_bytes}, true, false},
    [EF_RGB] = {"rgb", {&three_bytes}, false, false},
    [EF_BGRX] = {"bgrx", {&four_bytes}, true, false},
    [EF_GREY] = {"grey", {&one_byte}, false, false},
    [EF_NV12] = {"nv12", {&one_byte, &uv_pairs}, false, true},
    [EF_YUYV] = {"yuyv", {&yuyv}, false, true},
};

typedef struct {
    ef_span *row_spans; /* [height], in rows of the frame's buffer */
    float *row_weights; /* [height][max_row_taps] */
    int max_row_taps;
    ef_column_taps columns;
    ef_samples samples[3]; /* in its place, for each channel, if the letterbox only samples */
} plane_tables;

struct ef_letterbox {
    ef_geometry geometry;
    const ef_kernels *kernels;
    plane_tables planes[2];
    int plane_count, row_bytes;
    bool fixed_point, samples;
    ef_axis down;
    float *row;             /* row_bytes floats, then zeros as far as any chunk reaches */
    float *lines[LINES][3]; /* channels of the content's width, on their way to the output */
    int line_rows[2];       /* in fixed point, the source row that each line holds */
};

const char *ef_format_name(ef_format format) { return formats[format].name; }

int ef_pixel_bytes(ef_format format) { return formats[format].planes[0]->channels[0].step; }

int ef_frame_rows(const ef_geometry *geometry) {
    return geometry->frame_height + (geometry->format == EF_NV12 ? geometry->frame_height / 2 : 0);
}

const char *ef_geometry_problem(const ef_geometry *g) {
    const int sides[] = {g->frame_height, g->frame_width, g->input_height,
                         g->input_width,  g->height,      g->width};
    for (size_t i = 0; i < sizeof sides / sizeof *sides; i++)
        if (sides[i] < 1 || sides[i] > EF_MAX_SIDE) return "every side must be 1 to 1048576 pixels";
    if (g->left < 0 || g->left > g->input_width - g->width || g->top < 0 ||
        g->top > g->input_height - g->height)
        return "the content must lie inside the input";
    if (formats[g->format].yuv && g->frame_width % 2) return "the frame's width must be even";
    if (g->format == EF_NV12 && g->frame_height % 2) return "the frame's height must be even";
    return NULL;
}

static float *aligned_zeros(size_t count) {
    size_t bytes = (count * sizeof(float) / CACHE_LINE + 1) * CACHE_LINE;
    float *values = aligned_alloc(CACHE_LINE, bytes);
    return values ? memset(values, 0, bytes) : NULL;
}

/* Subsampled chroma is repeated, as in OpenCV: rows that share a sample pool their weights. */
static bool build_rows(plane_tables *plane, ef_axis axis, int shift, int first_row) {
    plane->row_spans = malloc((size_t)axis.target * sizeof(ef_span));
    if (!plane->row_spans) return false;
    for (int y = 0; y < axis.target; y++) {
        ef_span span = ef_tap_span(axis, y);
        span = (ef_span){first_row + (span.first >> shift), first_row + (span.last >> shift)};
        plane->row_spans[y] = span;
        int taps = span.last - span.first + 1;
        if (taps > plane->max_row_taps) plane->max_row_taps = taps;
    }
    plane->row_weights = aligned_zeros((size_t)axis.target * plane->max_row_taps);
    if (!plane->row_weights) return false;
    for (int y = 0; y < axis.target; y++) {
        ef_span span = ef_tap_span(axis, y);
        float *weights = plane->row_weights + (size_t)y * plane->max_row_taps;
        for (int row = span.first; row <= span.last; row++)
            weights[(row >> shift) - (span.first >> shift)] += ef_tap_weight(axis, y, row);
    }
    return true;
}

static int byte_of(channel_layout channel, int x) {
    return (x >> channel.shift) * channel.step + channel.offset;
}

static float column_weight(ef_axis axis, int x, int column, bool fixed_point) {
    if (!fixed_point) return ef_tap_weight(axis, x, column) / 255.0f;
    const ef_span span = ef_tap_span(axis, x);
    const int last = ef_fixed_weight(axis, x);
    int weight =
        (column == span.first ? EF_FIXED_ONE - last : 0) + (column == span.last ? last : 0);
    return (float)weight / (16.0f * EF_SUM_UNIT);
}

static bool build_columns(ef_column_taps *taps, ef_axis axis, const plane_layout *layout,
                          bool fixed_point) {
    /* The last channel is the coarsest, so its step spans a whole group of bytes, such as YUYV. */
    const channel_layout last = layout->channels[layout->channel_count - 1];
    const int step = layout->chunk_step;
    *taps = (ef_column_taps){.width = axis.target, .chunk_step = step, .fold = layout->fold};
    taps->starts = malloc((size_t)axis.target * sizeof(int32_t));
    if (!taps->starts) return false;
    for (int x = 0; x < axis.target; x++) {
        ef_span span = ef_tap_span(axis, x);
        taps->starts[x] = byte_of(last, span.first) - last.offset;
        int chunks = (byte_of(last, span.last) - taps->starts[x]) / step + 1;
        if (chunks > taps->chunks) taps->chunks = chunks;
    }
    taps->weights = aligned_zeros((size_t)taps->chunks * axis.target * EF_LANES);
    if (!taps->weights) return false;
    for (int x = 0; x < axis.target; x++) {
        ef_span span = ef_tap_span(axis, x);
        for (int column = span.first; column <= span.last; column++) {
            float weight = column_weight(axis, x, column, fixed_point);
            for (int channel = 0; channel < layout->channel_count; channel++) {
                int byte = byte_of(layout->channels[channel], column) - taps->starts[x];
                size_t chunk = (size_t)(byte / step);
                taps->weights[(chunk * axis.target + x) * EF_LANES + byte % step] += weight;
            }
        }
    }
    return true;
}

/* At an odd whole ratio every bilinear centre falls on a pixel, and nothing is left to round. */
static bool only_samples(ef_axis axis) {
    return axis.source % axis.target == 0 && axis.source / axis.target % 2 == 1;
}

/* Pixels of one channel, `ratio` apart: whether a group of them fits in a window. */
static bool fit_a_window(const plane_layout *layout, int ratio, int row_bytes) {
    for (int i = 0; i < layout->channel_count; i++) {
        const channel_layout channel = layout->channels[i];
        const int steps = ((EF_LANES - 1) * ratio + channel.shift) >> channel.shift;
        if (steps * channel.step >= EF_WINDOW) return false;
    }
    return row_bytes >= EF_WINDOW;
}

static bool build_samples(ef_samples *samples, ef_axis axis, channel_layout channel,
                          int row_bytes) {
    samples->windows = malloc(((size_t)axis.target / EF_LANES + 1) * sizeof(int32_t));
    samples->places = malloc((size_t)axis.target * sizeof(uint32_t));
    if (!samples->windows || !samples->places) return false;
    for (int x = 0; x < axis.target; x++) {
        const int byte = byte_of(channel, ef_tap_span(axis, x).first), last = row_bytes - EF_WINDOW;
        if (x % EF_LANES == 0) samples->windows[x / EF_LANES] = byte < last ? byte : last;
        samples->places[x] = EF_NO_BYTE | (uint32_t)(byte - samples->windows[x / EF_LANES]);
    }
    return true;
}

static bool build_tables(ef_letterbox *self) {
    const ef_geometry *g = &self->geometry;
    const ef_axis down = {g->frame_height, g->height, g->area};
    const ef_axis across = {g->frame_width, g->width, g->area};
    self->down = down;
    const bool bilinear = !ef_axis_averages(down) && !ef_axis_averages(across);
    self->samples = bilinear && only_samples(down) && only_samples(across);
    self->fixed_point = bilinear && !self->samples && !formats[g->format].yuv;
    for (int i = 0; i < self->plane_count; i++)
        self->samples &= fit_a_window(formats[g->format].planes[i], across.source / across.target,
                                      self->row_bytes);
    for (int i = 0; i < 3 * LINES; i++)
        if (!(self->lines[i / 3][i % 3] = aligned_zeros((size_t)g->width))) return false;
    size_t padding = 0;
    for (int i = 0; i < self->plane_count; i++) {
        const plane_layout *layout = formats[g->format].planes[i];
        plane_tables *plane = &self->planes[i];
        if (!build_rows(plane, down, layout->row_shift, i * g->frame_height)) return false;
        if (!build_columns(&plane->columns, across, layout, self->fixed_point)) return false;
        for (int k = 0; self->samples && k < layout->channel_count; k++)
            if (!build_samples(&plane->samples[k], across, layout->channels[k], self->row_bytes))
                return false;
        padding += (size_t)plane->columns.chunks * EF_LANES;
    }
    self->row = aligned_zeros(self->row_bytes + padding);
    return self->row != NULL;
}

ef_letterbox *ef_letterbox_new(const ef_geometry *geometry, const ef_kernels *kernels) {
    ef_letterbox *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->geometry = *geometry;
    self->kernels = kernels;
    self->plane_count = formats[geometry->format].planes[1] ? 2 : 1;
    self->row_bytes = geometry->frame_width * ef_pixel_bytes(geometry->format);
    if (build_tables(self)) return self;
    ef_letterbox_free(self);
    return NULL;
}

void ef_letterbox_free(ef_letterbox *self) {
    if (!self) return;
    for (int i = 0; i < self->plane_count; i++) {
        free(self->planes[i].row_spans);
        free(self->planes[i].row_weights);
        free(self->planes[i].columns.starts);
        free(self->planes[i].columns.weights);
        for (int k = 0; k < 3; k++) {
            free(self->planes[i].samples[k].windows);
            free(self->planes[i].samples[k].places);
        }
    }
    for (int i = 0; i < 3 * LINES; i++) free(self->lines[i / 3][i % 3]);
    free(self->row);
    free(self);
}

typedef struct {
    size_t begin, end;
} range;

/* The input's pixels between rows y - 1 and y of content. Past the last row, all the rest. */
static range padding_before(const ef_geometry *g, int y) {
    const size_t start = (size_t)(g->top + y) * g->input_width + g->left;
    return (range){y > 0 ? start - g->input_width + g->width : 0,
                   y < g->height ? start : (size_t)g->input_height * g->input_width};
}

typedef struct {
    const uint8_t *pixels;
    ptrdiff_t stride_bytes;
} source;

/* Blends the rows of `span` with `weights`, and then the columns, for target row y. */
static void blend(ef_letterbox *self, const plane_tables *plane, source frame, int y, ef_span span,
                  const float *weights, float *const channels[3]) {
    const int next = y + 1 < self->geometry.height ? y + 1 : y;
    const ef_row_taps rows = {
        .first = frame.pixels + span.first * frame.stride_bytes,
        .stride_bytes = frame.stride_bytes,
        .ahead_bytes =
            (plane->row_spans[next].last - plane->row_spans[y].last) * frame.stride_bytes,
        .weights = weights,
        .count = span.last - span.first + 1,
    };
    self->kernels->blend_rows(&rows, 0, self->row_bytes, self->row);
    self->kernels->blend_columns(&plane->columns, self->row, 0, plane->columns.width, channels);
}

static void sample_row(const ef_letterbox *self, const plane_tables *plane, source frame, int y,
                       float *const channels[3]) {
    const int next = y + 1 < self->geometry.height ? y + 1 : y;
    const uint8_t *row = frame.pixels + plane->row_spans[y].first * frame.stride_bytes;
    const uint8_t *ahead = frame.pixels + plane->row_spans[next].first * frame.stride_bytes;
    for (int i = 0; i < self->row_bytes; i += CACHE_LINE) __builtin_prefetch(ahead + i, 0, 2);
    for (int i = 0; i < 3 && plane->samples[i].places; i++)
        self->kernels->sample(&plane->samples[i], row, 0, self->geometry.width, channels[i]);
}

static void resize_row(ef_letterbox *self, const plane_tables *plane, source frame, int y,
                       float *const channels[3]) {
    if (self->samples) {
        sample_row(self, plane, frame, y, channels);
        return;
    }
    const float *weights = plane->row_weights + (size_t)y * plane->max_row_taps;
    blend(self, plane, frame, y, plane->row_spans[y], weights, channels);
}

/* Even and odd source rows each have a line, so enlarging blends a row's columns only once. */
static void resize_row_fixed(ef_letterbox *self, source frame, int y, float *const channels[3]) {
    const plane_tables *plane = &self->planes[0];
    const ef_span span = plane->row_spans[y];
    for (int row = span.first; row <= span.last; row++) {
        if (self->line_rows[row % 2] == row) continue;
        blend(self, plane, frame, y, (ef_span){row, row}, (float[]){1.0f}, self->lines[row % 2]);
        self->line_rows[row % 2] = row;
    }
    const int weight = ef_fixed_weight(self->down, y);
    for (int i = 0; i < formats[self->geometry.format].planes[0]->channel_count; i++)
        self->kernels->blend_fixed(self->lines[span.first % 2][i], self->lines[span.last % 2][i],
                                   weight, 0, self->geometry.width, channels[i]);
}

static void resize_row_yuv(ef_letterbox *self, source frame, int y, const ef_yuv_matrix *matrix,
                           float *const rgb[3]) {
    float *const *yuv = self->lines[0];
    resize_row(self, &self->planes[0], frame, y, yuv);
    if (self->plane_count == 2)
        resize_row(self, &self->planes[1], frame, y, (float *[3]){yuv[1], yuv[2]});
    self->kernels->yuv_to_rgb(matrix, yuv, 0, self->geometry.width, rgb);
}

/* Rows of content must be made in order, from the first. */
static void make_row(ef_letterbox *self, source frame, int y, const ef_yuv_matrix *matrix,
                     float *const rgb[3]) {
    const ef_geometry *g = &self->geometry;
    const bool blue_first = formats[g->format].blue_first;
    float *const channels[3] = {rgb[blue_first ? 2 : 0], rgb[1], rgb[blue_first ? 0 : 2]};
    if (y == 0) self->line_rows[0] = self->line_rows[1] = -1;
    if (formats[g->format].yuv)
        resize_row_yuv(self, frame, y, matrix, channels);
    else if (self->fixed_point)
        resize_row_fixed(self, frame, y, channels);
    else
        resize_row(self, &self->planes[0], frame, y, channels);
    if (g->format == EF_GREY)
        for (int i = 1; i < 3; i++) memcpy(rgb[i], rgb[0], g->width * sizeof(float));
}

void ef_letterbox_run(ef_letterbox *self, const uint8_t *pixels, ptrdiff_t stride_bytes,
                      const ef_yuv_matrix *matrix, float *out) {
    const ef_geometry *g = &self->geometry;
    const size_t channel_size = (size_t)g->input_height * g->input_width;
    for (int y = 0; y <= g->height; y++) {
        const range gap = padding_before(g, y);
        float *const planes[3] = {out, out + channel_size, out + 2 * channel_size};
        for (int i = 0; i < 3; i++)
            for (size_t at = gap.begin; at < gap.end; at++) planes[i][at] = EF_PADDING;
        if (y == g->height) break;
        make_row(self, (source){pixels, stride_bytes}, y, matrix,
                 (float *[3]){planes[0] + gap.end, planes[1] + gap.end, planes[2] + gap.end});
    }
}

void ef_letterbox_run_bytes(ef_letterbox *self, const uint8_t *pixels, ptrdiff_t stride_bytes,
                            const ef_yuv_matrix *matrix, uint8_t *out) {
    const ef_geometry *g = &self->geometry;
    for (int y = 0; y <= g->height; y++) {
        const range gap = padding_before(g, y);
        memset(out + 3 * gap.begin, ef_to_byte(EF_PADDING), 3 * (gap.end - gap.begin));
        if (y == g->height) break;
        make_row(self, (source){pixels, stride_bytes}, y, matrix, self->lines[2]);
        self->kernels->pack_bytes(self->lines[2], 0, g->width, out + 3 * gap.end);
    }
}
