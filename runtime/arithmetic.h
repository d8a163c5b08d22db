/* Per-pixel and per-box arithmetic, shared by the C core and by CUDA kernels.
 * NVRTC has no standard headers, so this file includes nothing. It is both C11 and C++. */
#ifndef EF_ARITHMETIC_H
#define EF_ARITHMETIC_H

#if defined(__CUDACC__) || defined(__CUDACC_RTC__)
#define EF_INLINE static __device__ __forceinline__
#define EF_EXP expf
#define EF_RINT rintf
#else
#define EF_INLINE static inline
#define EF_EXP __builtin_expf
#define EF_RINT __builtin_rintf
#endif

#define EF_PADDING (114.0f / 255.0f)
#define EF_CHROMA_ZERO (128.0f / 255.0f)
#define EF_BINS 16 /* of the distribution that predicts one side of a box */
#define EF_SIDES 4 /* left, top, right, bottom */

EF_INLINE float ef_min(float a, float b) { return a < b ? a : b; }
EF_INLINE float ef_max(float a, float b) { return a > b ? a : b; }
EF_INLINE float ef_clamp(float x, float high) { return ef_min(ef_max(x, 0.0f), high); }
EF_INLINE int ef_is_finite(float x) { return x - x == 0.0f; }

/* 0..1 as the nearest of 256 levels. */
EF_INLINE int ef_to_byte(float x) { return (int)(x * 255.0f + 0.5f); }

/* One axis of a resize from `source` pixels to `target` pixels. Positions are kept as exact
 * fractions, so that whole ratios have no taps of nearly zero weight. */
typedef struct {
    int source, target;
    int area; /* average when shrinking; otherwise, and when enlarging, bilinear */
} ef_axis;

/* The source pixels, both ends included, that make up one target pixel. */
typedef struct {
    int first, last;
} ef_span;

EF_INLINE int ef_axis_averages(ef_axis axis) { return axis.area && axis.source > axis.target; }

/* Where a target pixel's centre lies, in source pixels times 2 * target. */
EF_INLINE long long ef_bilinear_centre(ef_axis axis, int target_index) {
    long long centre = (2LL * target_index + 1) * axis.source - axis.target;
    long long limit = 2LL * axis.target * (axis.source - 1);
    return centre < 0 ? 0 : centre > limit ? limit : centre;
}

EF_INLINE ef_span ef_tap_span(ef_axis axis, int target_index) {
    ef_span span;
    if (ef_axis_averages(axis)) {
        long long begin = (long long)target_index * axis.source;
        span.first = (int)(begin / axis.target);
        span.last = (int)((begin + axis.source - 1) / axis.target);
    } else {
        long long centre = ef_bilinear_centre(axis, target_index), unit = 2LL * axis.target;
        span.first = (int)(centre / unit);
        span.last = span.first + (centre % unit != 0);
    }
    return span;
}

/* The weight of a source pixel within the target pixel's span. A span's weights sum to 1. */
EF_INLINE float ef_tap_weight(ef_axis axis, int target_index, int source_index) {
    if (ef_axis_averages(axis)) {
        long long begin = (long long)target_index * axis.source, end = begin + axis.source;
        long long low = (long long)source_index * axis.target, high = low + axis.target;
        return (float)((end < high ? end : high) - (begin > low ? begin : low)) /
               (float)axis.source;
    }
    long long unit = 2LL * axis.target;
    long long offset = ef_bilinear_centre(axis, target_index) - source_index * unit;
    return (float)(unit - (offset < 0 ? -offset : offset)) / (float)unit;
}

/* Bilinear in the fixed point of OpenCV's 8-bit resize, with which imported models were trained and
 * scored. A fraction of a grey level is enough to tip NMS, so only its rounding gives their boxes.
 * Columns are blended first, with weights out of EF_FIXED_ONE, and the sums are divided by 16. */
#define EF_FIXED_ONE 2048

/* The weight of a span's last pixel; the first has the rest, even if they are the same pixel. */
EF_INLINE int ef_fixed_weight(ef_axis axis, int target_index) {
    long long unit = 2LL * axis.target;
    long long centre = (2LL * target_index + 1) * axis.source - axis.target;
    float position = (float)((double)centre / (double)unit);
    return (int)EF_RINT((position - (float)(centre < 0 ? -1 : centre / unit)) * EF_FIXED_ONE);
}

/* Two such sums, from the rows above and below, to a whole grey level scaled to 0..1. */
EF_INLINE float ef_fixed_blend(int upper, int lower, int lower_weight) {
    int quarters = (upper * (EF_FIXED_ONE - lower_weight) >> 16) + (lower * lower_weight >> 16);
    return (float)((quarters + 2) >> 2) / 255.0f;
}

typedef struct {
    float black, luma_gain, red_v, green_u, green_v, blue_u;
} ef_yuv_matrix;

typedef struct {
    float red, green, blue;
} ef_rgb;

/* From the luma weights of ITU-R BT.601 and BT.709. Limited range is Y 16..235, U and V 16..240. */
EF_INLINE ef_yuv_matrix ef_make_yuv_matrix(int bt709, int full_range) {
    float red = bt709 ? 0.2126f : 0.299f, blue = bt709 ? 0.0722f : 0.114f;
    float green = 1.0f - red - blue, chroma_gain = full_range ? 1.0f : 255.0f / 224.0f;
    ef_yuv_matrix matrix;
    matrix.black = full_range ? 0.0f : 16.0f / 255.0f;
    matrix.luma_gain = full_range ? 1.0f : 255.0f / 219.0f;
    matrix.red_v = 2.0f * (1.0f - red) * chroma_gain;
    matrix.blue_u = 2.0f * (1.0f - blue) * chroma_gain;
    matrix.green_u = -matrix.blue_u * blue / green;
    matrix.green_v = -matrix.red_v * red / green;
    return matrix;
}

/* Bytes divided by 255 in, 0..1 out. Luma below black counts as black, as in OpenCV. */
EF_INLINE ef_rgb ef_yuv_pixel(ef_yuv_matrix matrix, float y, float u, float v) {
    float luma = ef_max(y - matrix.black, 0.0f) * matrix.luma_gain;
    ef_rgb rgb;
    u -= EF_CHROMA_ZERO;
    v -= EF_CHROMA_ZERO;
    rgb.red = ef_clamp(luma + matrix.red_v * v, 1.0f);
    rgb.green = ef_clamp(luma + matrix.green_u * u + matrix.green_v * v, 1.0f);
    rgb.blue = ef_clamp(luma + matrix.blue_u * u, 1.0f);
    return rgb;
}

typedef struct {
    float x1, y1, x2, y2;
} ef_box;

/* The way back from the network's input to the frame. Scales are input pixels per frame pixel. */
typedef struct {
    float left, top, scale_x, scale_y, frame_width, frame_height;
} ef_mapping;

EF_INLINE float ef_sigmoid(float logit) { return 1.0f / (1.0f + EF_EXP(-logit)); }

/* The mean bin under the softmax of EF_BINS logits that lie `step` floats apart (Li et al. 2020,
 * Generalized Focal Loss). NaN if any logit is not finite. */
EF_INLINE float ef_bin_mean(const float *logits, long long step) {
    float peak = logits[0], total = 0.0f, moment = 0.0f;
    for (int bin = 1; bin < EF_BINS; bin++) peak = ef_max(peak, logits[bin * step]);
    for (int bin = 0; bin < EF_BINS; bin++) {
        float logit = logits[bin * step], weight = EF_EXP(logit - peak);
        total += weight + (logit - logit);
        moment += weight * (float)bin;
    }
    return moment / total;
}

/* `reach` holds the distances, in cells, from the anchor's centre to the four sides. */
EF_INLINE ef_box ef_box_from_anchor(int anchor, int grid_width, float stride, ef_box reach) {
    float x = (float)(anchor % grid_width) + 0.5f, y = (float)(anchor / grid_width) + 0.5f;
    ef_box box = {(x - reach.x1) * stride, (y - reach.y1) * stride, (x + reach.x2) * stride,
                  (y + reach.y2) * stride};
    return box;
}

EF_INLINE ef_box ef_box_from_centre(float x, float y, float width, float height) {
    ef_box box = {x - 0.5f * width, y - 0.5f * height, x + 0.5f * width, y + 0.5f * height};
    return box;
}

EF_INLINE int ef_box_is_finite(ef_box box) {
    return ef_is_finite(box.x1) && ef_is_finite(box.y1) && ef_is_finite(box.x2) &&
           ef_is_finite(box.y2);
}

EF_INLINE int ef_box_is_empty(ef_box box) { return !(box.x2 > box.x1 && box.y2 > box.y1); }

EF_INLINE float ef_box_area(ef_box box) { return (box.x2 - box.x1) * (box.y2 - box.y1); }

/* Whether the IoU is above `iou`. Two boxes without area give 0 / 0, which is not. */
EF_INLINE int ef_boxes_overlap(ef_box a, ef_box b, float iou) {
    float width = ef_max(ef_min(a.x2, b.x2) - ef_max(a.x1, b.x1), 0.0f);
    float height = ef_max(ef_min(a.y2, b.y2) - ef_max(a.y1, b.y1), 0.0f);
    float shared = width * height;
    return shared / (ef_box_area(a) + ef_box_area(b) - shared) > iou;
}

EF_INLINE ef_box ef_box_to_frame(ef_box box, ef_mapping mapping) {
    ef_box mapped = {ef_clamp((box.x1 - mapping.left) / mapping.scale_x, mapping.frame_width),
                     ef_clamp((box.y1 - mapping.top) / mapping.scale_y, mapping.frame_height),
                     ef_clamp((box.x2 - mapping.left) / mapping.scale_x, mapping.frame_width),
                     ef_clamp((box.y2 - mapping.top) / mapping.scale_y, mapping.frame_height)};
    return mapped;
}

#endif
