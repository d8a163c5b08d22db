/* The kernels for aarch64. kernels.h says what each one does. */
#include "kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define INLINE static inline __attribute__((always_inline))

INLINE void add_bytes(float32x4_t sum[4], const uint8_t *bytes, float weight) {
    uint8x16_t packed = vld1q_u8(bytes);
    uint16x8_t halves[2] = {vmovl_u8(vget_low_u8(packed)), vmovl_high_u8(packed)};
    for (int k = 0; k < 2; k++) {
        float32x4_t low = vcvtq_f32_u32(vmovl_u16(vget_low_u16(halves[k])));
        float32x4_t high = vcvtq_f32_u32(vmovl_high_u16(halves[k]));
        sum[2 * k] = vfmaq_n_f32(sum[2 * k], low, weight);
        sum[2 * k + 1] = vfmaq_n_f32(sum[2 * k + 1], high, weight);
    }
}

static void ef_blend_rows_neon(const ef_row_taps *taps, int i, int end, float *restrict out) {
    for (; i + 16 <= end; i += 16) {
        float32x4_t sum[4];
        for (int k = 0; k < 4; k++) sum[k] = vdupq_n_f32(0.0f);
        for (int tap = 0; tap < taps->count; tap++) {
            const uint8_t *bytes = taps->first + tap * taps->stride_bytes + i;
            if (i % 64 == 0) __builtin_prefetch(bytes + taps->ahead_bytes, 0, 2);
            add_bytes(sum, bytes, taps->weights[tap]);
        }
        for (int k = 0; k < 4; k++) vst1q_f32(out + i + 4 * k, sum[k]);
    }
    ef_blend_rows_scalar(taps, i, end, out);
}

INLINE void store_channel(float *out, float32x4_t pixels) {
    vst1q_f32(out, vminq_f32(pixels, vdupq_n_f32(1.0f)));
}

static void ef_blend_columns_neon(const ef_column_taps *taps, const float *row, int x, int end,
                                  float *const channels[3]) {
    const ef_column_taps t = *taps;
    float *first = channels[0], *second = channels[1], *third = channels[2];
    for (; x + 4 <= end; x += 4) {
        float32x4_t sum[4]; /* one pixel each */
        for (int k = 0; k < 4; k++) sum[k] = vdupq_n_f32(0.0f);
        for (int chunk = 0; chunk < t.chunks; chunk++) {
            const float *values = row + chunk * t.chunk_step;
            const float *weights = t.weights + ((size_t)chunk * t.width + x) * EF_LANES;
            for (int k = 0; k < 4; k++)
                sum[k] = vfmaq_f32(sum[k], vld1q_f32(values + t.starts[x + k]),
                                   vld1q_f32(weights + EF_LANES * k));
        }
        float32x4x2_t even = vzipq_f32(sum[0], sum[2]), odd = vzipq_f32(sum[1], sum[3]);
        float32x4x2_t ab = vzipq_f32(even.val[0], odd.val[0]);
        float32x4x2_t cd = vzipq_f32(even.val[1], odd.val[1]);
        float32x4_t a = ab.val[0], b = ab.val[1], c = cd.val[0], d = cd.val[1];
        switch (t.fold) {
        case EF_FOLD_THREE:
            store_channel(first + x, a);
            store_channel(second + x, b);
            store_channel(third + x, c);
            break;
        case EF_FOLD_ONE:
            store_channel(first + x, vaddq_f32(vaddq_f32(a, c), vaddq_f32(b, d)));
            break;
        case EF_FOLD_TWO:
            store_channel(first + x, vaddq_f32(a, c));
            store_channel(second + x, vaddq_f32(b, d));
            break;
        case EF_FOLD_YUYV:
            store_channel(first + x, vaddq_f32(a, c));
            store_channel(second + x, b);
            store_channel(third + x, d);
            break;
        }
    }
    ef_blend_columns_scalar(taps, row, x, end, channels);
}

static void ef_sample_neon(const ef_samples *samples, const uint8_t *row, int x, int end,
                           float *out) {
    for (; x + 4 <= end; x += 4) {
        uint8x16_t window = vld1q_u8(row + samples->windows[x / EF_LANES]);
        uint8x16_t bytes = vqtbl1q_u8(window, vreinterpretq_u8_u32(vld1q_u32(samples->places + x)));
        vst1q_f32(out + x, vmulq_n_f32(vcvtq_f32_u32(vreinterpretq_u32_u8(bytes)), 1 / 255.0f));
    }
    ef_sample_scalar(samples, row, x, end, out);
}

INLINE int32x4_t weigh_sums(const float *sums, int weight) {
    int32x4_t whole = vcvtq_s32_f32(vmulq_n_f32(vld1q_f32(sums), EF_SUM_UNIT));
    return vshrq_n_s32(vmulq_n_s32(whole, weight), 16);
}

static void ef_blend_fixed_neon(const float *upper, const float *lower, int lower_weight, int x,
                                int end, float *out) {
    for (; x + 4 <= end; x += 4) {
        int32x4_t quarters = vaddq_s32(weigh_sums(upper + x, EF_FIXED_ONE - lower_weight),
                                       weigh_sums(lower + x, lower_weight));
        vst1q_f32(out + x,
                  vdivq_f32(vcvtq_f32_s32(vrshrq_n_s32(quarters, 2)), vdupq_n_f32(255.0f)));
    }
    ef_blend_fixed_scalar(upper, lower, lower_weight, x, end, out);
}

INLINE float32x4_t load_minus(const float *values, float offset) {
    return vsubq_f32(vld1q_f32(values), vdupq_n_f32(offset));
}

INLINE float32x4_t positive_part(float32x4_t x) { return vmaxq_f32(x, vdupq_n_f32(0.0f)); }

static void ef_yuv_to_rgb_neon(const ef_yuv_matrix *matrix, float *const yuv[3], int x, int end,
                               float *const rgb[3]) {
    const ef_yuv_matrix m = *matrix;
    const float *luma = yuv[0], *chroma_u = yuv[1], *chroma_v = yuv[2];
    float *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (; x + 4 <= end; x += 4) {
        float32x4_t y = vmulq_n_f32(positive_part(load_minus(luma + x, m.black)), m.luma_gain);
        float32x4_t u = load_minus(chroma_u + x, EF_CHROMA_ZERO);
        float32x4_t v = load_minus(chroma_v + x, EF_CHROMA_ZERO);
        store_channel(red + x, positive_part(vfmaq_n_f32(y, v, m.red_v)));
        store_channel(green + x,
                      positive_part(vfmaq_n_f32(vfmaq_n_f32(y, u, m.green_u), v, m.green_v)));
        store_channel(blue + x, positive_part(vfmaq_n_f32(y, u, m.blue_u)));
    }
    ef_yuv_to_rgb_scalar(matrix, yuv, x, end, rgb);
}

INLINE uint16x4_t load_levels(const float *values) {
    return vmovn_u32(vcvtq_u32_f32(vfmaq_n_f32(vdupq_n_f32(0.5f), vld1q_f32(values), 255.0f)));
}

static void ef_pack_bytes_neon(float *const rgb[3], int x, int end, uint8_t *out) {
    for (; x + 8 <= end; x += 8) {
        uint8x8x3_t pixels;
        for (int i = 0; i < 3; i++)
            pixels.val[i] =
                vmovn_u16(vcombine_u16(load_levels(rgb[i] + x), load_levels(rgb[i] + x + 4)));
        vst3_u8(out + 3 * x, pixels);
    }
    ef_pack_bytes_scalar(rgb, x, end, out);
}

static bool ef_pick_neon(const ef_score_map *map, float threshold, int anchor, int end,
                         ef_picks *picks) {
    const float32x4_t floor = vdupq_n_f32(threshold);
    float32x4_t faults = vdupq_n_f32(0.0f); /* x - x is zero unless x is NaN or infinite */
    for (; anchor + 4 <= end; anchor += 4) {
        float32x4_t best = floor;
        int32x4_t best_class = vdupq_n_s32(-1);
        for (int class_id = 0; class_id < map->classes; class_id++) {
            float32x4_t score = vld1q_f32(map->values + class_id * map->class_step + anchor);
            uint32x4_t better = vcgtq_f32(score, best);
            best_class = vbslq_s32(better, vdupq_n_s32(class_id), best_class);
            best = vbslq_f32(better, score, best);
            faults = vaddq_f32(faults, vsubq_f32(score, score));
        }
        if (vmaxvq_s32(best_class) < 0) continue;
        float scores[4];
        int32_t class_ids[4];
        vst1q_f32(scores, best);
        vst1q_s32(class_ids, best_class);
        for (int lane = 0; lane < 4; lane++)
            if (class_ids[lane] >= 0)
                ef_append_pick(picks, anchor + lane, class_ids[lane], scores[lane]);
    }
    return vaddvq_f32(faults) == 0.0f && ef_pick_scalar(map, threshold, anchor, end, picks);
}

INLINE float32x4_t exp_of_negative(float32x4_t x) {
    x = vmaxq_f32(vmulq_n_f32(x, EF_LOG2_E), vdupq_n_f32(EF_EXP2_FLOOR));
    float32x4_t whole = vrndnq_f32(x), fraction = vsubq_f32(x, whole);
    float32x4_t power = vdupq_n_f32(ef_exp2_series[0]);
    for (int term = 1; term < EF_EXP2_TERMS; term++)
        power = vfmaq_f32(vdupq_n_f32(ef_exp2_series[term]), power, fraction);
    uint32x4_t exponent = vshlq_n_u32(vreinterpretq_u32_s32(vcvtq_s32_f32(whole)), 23);
    return vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(power), exponent));
}

static void ef_bin_means_neon(const float *logits, int count, float *means) {
    for (int i = 0; i < count; i += 4) {
        float32x4_t peak = vld1q_f32(logits + i), total = vdupq_n_f32(0.0f), moment = total;
        for (int bin = 1; bin < EF_BINS; bin++)
            peak = vmaxq_f32(peak, vld1q_f32(logits + bin * EF_BIN_BATCH + i));
        for (int bin = 0; bin < EF_BINS; bin++) {
            float32x4_t logit = vld1q_f32(logits + bin * EF_BIN_BATCH + i);
            float32x4_t weight = exp_of_negative(vsubq_f32(logit, peak));
            total = vaddq_f32(total, vaddq_f32(weight, vsubq_f32(logit, logit)));
            moment = vfmaq_n_f32(moment, weight, (float)bin);
        }
        vst1q_f32(means + i, vdivq_f32(moment, total));
    }
}

INLINE float32x4_t shared_length(float32x4_t low, float32x4_t high, float other_low,
                                 float other_high) {
    return positive_part(vsubq_f32(vminq_f32(high, vdupq_n_f32(other_high)),
                                   vmaxq_f32(low, vdupq_n_f32(other_low))));
}

/* No fused operations here: every instruction set must keep exactly the same boxes. */
static bool ef_is_suppressed_neon(const ef_kept *kept, int i, int end, ef_box box, int32_t class_id,
                                  float iou) {
    const float32x4_t box_area = vdupq_n_f32(ef_box_area(box));
    for (; i + 4 <= end; i += 4) {
        float32x4_t x1 = vld1q_f32(kept->x1 + i), y1 = vld1q_f32(kept->y1 + i);
        float32x4_t x2 = vld1q_f32(kept->x2 + i), y2 = vld1q_f32(kept->y2 + i);
        float32x4_t shared =
            vmulq_f32(shared_length(x1, x2, box.x1, box.x2), shared_length(y1, y2, box.y1, box.y2));
        float32x4_t area = vmulq_f32(vsubq_f32(x2, x1), vsubq_f32(y2, y1));
        float32x4_t ratio = vdivq_f32(shared, vsubq_f32(vaddq_f32(area, box_area), shared));
        uint32x4_t alike = vceqq_s32(vld1q_s32(kept->class_ids + i), vdupq_n_s32(class_id));
        if (vmaxvq_u32(vandq_u32(alike, vcgtq_f32(ratio, vdupq_n_f32(iou))))) return true;
    }
    return ef_is_suppressed_scalar(kept, i, end, box, class_id, iou);
}

const ef_kernels ef_kernels_neon = {
    .name = "neon",
    .blend_rows = ef_blend_rows_neon,
    .blend_columns = ef_blend_columns_neon,
    .sample = ef_sample_neon,
    .blend_fixed = ef_blend_fixed_neon,
    .yuv_to_rgb = ef_yuv_to_rgb_neon,
    .pack_bytes = ef_pack_bytes_neon,
    .pick = ef_pick_neon,
    .bin_means = ef_bin_means_neon,
    .is_suppressed = ef_is_suppressed_neon,
};

#endif
