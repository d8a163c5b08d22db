/* The CUDA kernels, which NVRTC compiles on the target: letterbox, candidate selection and NMS.
 *
 * Each takes the address of one ef_job, which the host sends anew for every frame. One recorded
 * graph therefore serves frames of any address, size and format. edgefire/backends/cuda/job.py mirrors the
 * structures. */
#include "arithmetic.h"

#define EF_MAX_DETECTIONS 300
#define EF_MAX_LEVELS 3

typedef unsigned long long ef_key; /* a score's bits, then the anchor's inverted: larger is better */

enum { EF_BGR, EF_RGB, EF_BGRX, EF_GREY, EF_NV12, EF_YUYV };

typedef struct {
    const unsigned char *pixels;
    long long row_step, pixel_step, channel_step; /* in bytes */
    int format, bt709, full_range, left, top;
    ef_axis down, across;
    ef_mapping mapping;
} ef_frame;

/* Floats of 16 or 32 bits, as (channels, cells). */
typedef struct {
    void *values;
    int cells, is_half;
} ef_tensor;

/* With a stride of 0, scores are probabilities and boxes are x, y, width and height in pixels. */
typedef struct {
    ef_tensor scores, boxes;
    int grid_width;
    float stride;
} ef_level;

typedef struct {
    ef_box box;
    float score;
    int class_id;
} ef_detection;

typedef struct {
    int serial, count, not_finite, alive;
    ef_detection detections[EF_MAX_DETECTIONS];
} ef_result;

typedef struct {
    ef_frame frame;
    ef_tensor images;
    ef_level levels[EF_MAX_LEVELS];
    ef_detection *candidates; /* [anchors], by anchor */
    ef_key *keys;             /* [anchors], in no order */
    ef_result *result;
    int input_width, anchors, classes;
    float conf, iou;
    int serial;
    int key_count, not_finite, alive; /* arrive as zero */
} ef_job;

#ifdef __CUDACC_RTC__ /* which has no cuda_fp16.h */
EF_INLINE unsigned short ef_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

EF_INLINE float ef_from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

EF_INLINE float ef_load(ef_tensor tensor, int channel, int cell) {
    const long long at = (long long)channel * tensor.cells + cell;
    return tensor.is_half ? ef_from_half(((const unsigned short *)tensor.values)[at])
                          : ((const float *)tensor.values)[at];
}

EF_INLINE void ef_store(ef_tensor tensor, int channel, int cell, float value) {
    const long long at = (long long)channel * tensor.cells + cell;
    if (tensor.is_half) ((unsigned short *)tensor.values)[at] = ef_to_half(value);
    else ((float *)tensor.values)[at] = value;
}

/* __ldg reads through a cache, which mapped memory may otherwise lack. */
EF_INLINE float ef_byte(const ef_frame &frame, int y, int x, int channel) {
    return (float)__ldg(frame.pixels + y * frame.row_step + x * frame.pixel_step +
                        channel * frame.channel_step);
}

/* Red, green and blue, or else Y, U and V, from 0 to 255. */
EF_INLINE ef_rgb ef_source_pixel(const ef_frame &frame, int y, int x) {
    const float first = ef_byte(frame, y, x, 0);
    const int chroma_row = frame.down.source + y / 2;
    switch (frame.format) {
    case EF_GREY: return {first, first, first};
    case EF_RGB: return {first, ef_byte(frame, y, x, 1), ef_byte(frame, y, x, 2)};
    case EF_YUYV: return {first, ef_byte(frame, y, x & ~1, 1), ef_byte(frame, y, x | 1, 1)};
    case EF_NV12:
        return {first, ef_byte(frame, chroma_row, x & ~1, 0), ef_byte(frame, chroma_row, x | 1, 0)};
    default: return {ef_byte(frame, y, x, 2), ef_byte(frame, y, x, 1), first};
    }
}

EF_INLINE int ef_fixed_sum(float left, float right, int right_weight) {
    return ((int)left * (EF_FIXED_ONE - right_weight) + (int)right * right_weight) >> 4;
}

EF_INLINE ef_rgb ef_resample_fixed(const ef_frame &frame, int y, int x, ef_span rows,
                                   ef_span columns) {
    const int down = ef_fixed_weight(frame.down, y), across = ef_fixed_weight(frame.across, x);
    const ef_rgb a = ef_source_pixel(frame, rows.first, columns.first);
    const ef_rgb b = ef_source_pixel(frame, rows.first, columns.last);
    const ef_rgb c = ef_source_pixel(frame, rows.last, columns.first);
    const ef_rgb d = ef_source_pixel(frame, rows.last, columns.last);
    const auto blend = [&](float ef_rgb::*channel) {
        return ef_fixed_blend(ef_fixed_sum(a.*channel, b.*channel, across),
                              ef_fixed_sum(c.*channel, d.*channel, across), down);
    };
    return {blend(&ef_rgb::red), blend(&ef_rgb::green), blend(&ef_rgb::blue)};
}

EF_INLINE ef_rgb ef_resample(const ef_frame &frame, int y, int x) {
    const ef_span rows = ef_tap_span(frame.down, y), columns = ef_tap_span(frame.across, x);
    const bool yuv = frame.format == EF_NV12 || frame.format == EF_YUYV;
    if (!yuv && !ef_axis_averages(frame.down) && !ef_axis_averages(frame.across))
        return ef_resample_fixed(frame, y, x, rows, columns);
    ef_rgb sum = {0.0f, 0.0f, 0.0f};
    for (int row = rows.first; row <= rows.last; row++) {
        const float row_weight = ef_tap_weight(frame.down, y, row) / 255.0f;
        for (int column = columns.first; column <= columns.last; column++) {
            const float weight = row_weight * ef_tap_weight(frame.across, x, column);
            const ef_rgb pixel = ef_source_pixel(frame, row, column);
            sum.red += weight * pixel.red;
            sum.green += weight * pixel.green;
            sum.blue += weight * pixel.blue;
        }
    }
    sum = {ef_min(sum.red, 1.0f), ef_min(sum.green, 1.0f), ef_min(sum.blue, 1.0f)};
    if (!yuv) return sum;
    const ef_yuv_matrix matrix = ef_make_yuv_matrix(frame.bt709, frame.full_range);
    return ef_yuv_pixel(matrix, sum.red, sum.green, sum.blue);
}

/* One thread for each pixel of the network's input. */
extern "C" __global__ void ef_letterbox(ef_job *job) {
    const ef_tensor images = job->images;
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= images.cells) return;
    const ef_frame frame = job->frame;
    const int y = cell / job->input_width - frame.top, x = cell % job->input_width - frame.left;
    ef_rgb rgb = {EF_PADDING, EF_PADDING, EF_PADDING};
    if (y >= 0 && y < frame.down.target && x >= 0 && x < frame.across.target)
        rgb = ef_resample(frame, y, x);
    ef_store(images, 0, cell, rgb.red);
    ef_store(images, 1, cell, rgb.green);
    ef_store(images, 2, cell, rgb.blue);
}

EF_INLINE float ef_reach(ef_tensor boxes, int side, int cell) {
    float logits[EF_BINS];
    for (int bin = 0; bin < EF_BINS; bin++) logits[bin] = ef_load(boxes, side * EF_BINS + bin, cell);
    return ef_bin_mean(logits, 1);
}

EF_INLINE ef_box ef_decode_box(const ef_level &level, int cell) {
    const ef_tensor boxes = level.boxes;
    if (level.stride == 0.0f)
        return ef_box_from_centre(ef_load(boxes, 0, cell), ef_load(boxes, 1, cell),
                                  ef_load(boxes, 2, cell), ef_load(boxes, 3, cell));
    const ef_box reach = {ef_reach(boxes, 0, cell), ef_reach(boxes, 1, cell),
                          ef_reach(boxes, 2, cell), ef_reach(boxes, 3, cell)};
    return ef_box_from_anchor(cell, level.grid_width, level.stride, reach);
}

/* One thread for each anchor. Only those above the threshold have their box decoded. */
extern "C" __global__ void ef_select(ef_job *job) {
    const int anchor = blockIdx.x * blockDim.x + threadIdx.x;
    if (anchor >= job->anchors) return;
    int cell = anchor, index = 0;
    while (cell >= job->levels[index].scores.cells) cell -= job->levels[index++].scores.cells;
    const ef_level level = job->levels[index];

    ef_detection best = {};
    for (int class_id = 0; class_id < job->classes; class_id++) {
        const float score = ef_load(level.scores, class_id, cell);
        if (!ef_is_finite(score)) job->not_finite = 1;
        if (class_id == 0 || score > best.score) {
            best.score = score;
            best.class_id = class_id;
        }
    }
    /* Logits that are all zero, or centres that are not in pixels, show a blind network. */
    const bool logits = level.stride != 0.0f;
    if (logits ? best.score != 0.0f : ef_load(level.boxes, 0, cell) > 2.0f) job->alive = 1;
    if (logits) best.score = ef_sigmoid(best.score);
    if (!(best.score > job->conf)) return;

    best.box = ef_decode_box(level, cell);
    if (!ef_box_is_finite(best.box)) job->not_finite = 1;
    job->candidates[anchor] = best;
    const ef_key key = (ef_key)__float_as_uint(best.score) << 32 | ~(unsigned)anchor;
    job->keys[atomicAdd(&job->key_count, 1)] = key;
}

/* One block. Each round strikes out what the last winner covers and finds the best that is left,
 * so nothing is sorted, and a frame with no candidate takes one round. */
extern "C" __global__ void ef_suppress(ef_job *job) {
    __shared__ ef_key best[EF_MAX_DETECTIONS];
    for (int i = threadIdx.x; i < EF_MAX_DETECTIONS; i += blockDim.x) best[i] = 0;
    __syncthreads();

    const ef_detection *candidates = job->candidates;
    ef_key *keys = job->keys;
    ef_result *result = job->result;
    const int key_count = job->key_count;
    const float iou = job->iou;
    ef_detection winner = {{}, 0.0f, -1};
    ef_key winner_key = 0;
    int found = 0;
    for (int round = 0; round < EF_MAX_DETECTIONS; round++) {
        ef_key own_best = 0;
        for (int i = threadIdx.x; i < key_count; i += blockDim.x) {
            const ef_key key = keys[i];
            if (!key) continue;
            const ef_detection other = candidates[~(unsigned)key];
            const bool covered =
                other.class_id == winner.class_id && ef_boxes_overlap(winner.box, other.box, iou);
            if (covered || key == winner_key) keys[i] = 0;
            else if (key > own_best) own_best = key;
        }
        if (own_best) atomicMax(&best[round], own_best);
        __syncthreads();
        winner_key = best[round];
        if (!winner_key) break;
        winner = candidates[~(unsigned)winner_key];
        if (threadIdx.x != 0) continue;
        const ef_box box = ef_box_to_frame(winner.box, job->frame.mapping);
        if (!ef_box_is_empty(box)) result->detections[found++] = {box, winner.score, winner.class_id};
    }
    if (threadIdx.x != 0) return;
    result->count = found;
    result->not_finite = job->not_finite;
    result->alive = job->alive;
    result->serial = job->serial;
}
