/* The kernels for x86-64 with AVX2 and FMA. kernels.h says what each one does. */
#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx2,fma")))
#define INLINE KERNEL inline __attribute__((always_inline))

INLINE __m256 load_bytes(const uint8_t *bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
}

INLINE int blend_rows(ef_row_taps taps, int count, int i, int end, float *restrict out) {
    for (; i + 32 <= end; i += 32) {
        __m256 sum[4];
        for (int k = 0; k < 4; k++) sum[k] = _mm256_setzero_ps();
        for (int tap = 0; tap < count; tap++) {
            const uint8_t *bytes = taps.first + tap * taps.stride_bytes + i;
            __m256 weight = _mm256_set1_ps(taps.weights[tap]);
            __builtin_prefetch(bytes + taps.ahead_bytes, 0, 2);
            for (int k = 0; k < 4; k++)
                sum[k] = _mm256_fmadd_ps(load_bytes(bytes + 8 * k), weight, sum[k]);
        }
        for (int k = 0; k < 4; k++) _mm256_storeu_ps(out + i + 8 * k, sum[k]);
    }
    return i;
}

KERNEL void ef_blend_rows_avx2(const ef_row_taps *taps, int begin, int end, float *out) {
    switch (taps->count) { /* a constant count unrolls the loop over taps */
    case 1: begin = blend_rows(*taps, 1, begin, end, out); break;
    case 2: begin = blend_rows(*taps, 2, begin, end, out); break;
    case 3: begin = blend_rows(*taps, 3, begin, end, out); break;
    default: begin = blend_rows(*taps, taps->count, begin, end, out);
    }
    ef_blend_rows_scalar(taps, begin, end, out);
}

/* Takes pixels in the order 0 2 4 6 1 3 5 7, in which the transpose leaves them. */
INLINE void store_channel(float *out, __m256 pixels) {
    pixels = _mm256_permutevar8x32_ps(pixels, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_ps(out, _mm256_min_ps(pixels, _mm256_set1_ps(1.0f)));
}

INLINE int blend_columns(ef_column_taps taps, int chunks, const float *row, int x, int end,
                         float *const channels[3]) {
    float *first = channels[0], *second = channels[1], *third = channels[2];
    for (; x + 8 <= end; x += 8) {
        const int32_t *starts = taps.starts + x;
        __m256 sum[4]; /* two pixels each */
        for (int k = 0; k < 4; k++) sum[k] = _mm256_setzero_ps();
        for (int chunk = 0; chunk < chunks; chunk++) {
            const float *values = row + chunk * taps.chunk_step;
            const float *weights = taps.weights + ((size_t)chunk * taps.width + x) * EF_LANES;
            for (int k = 0; k < 4; k++) {
                __m256 pair = _mm256_castps128_ps256(_mm_loadu_ps(values + starts[2 * k]));
                pair = _mm256_insertf128_ps(pair, _mm_loadu_ps(values + starts[2 * k + 1]), 1);
                sum[k] = _mm256_fmadd_ps(pair, _mm256_loadu_ps(weights + 8 * k), sum[k]);
            }
        }
        __m256 ab01 = _mm256_unpacklo_ps(sum[0], sum[1]), cd01 = _mm256_unpackhi_ps(sum[0], sum[1]);
        __m256 ab23 = _mm256_unpacklo_ps(sum[2], sum[3]), cd23 = _mm256_unpackhi_ps(sum[2], sum[3]);
        __m256 a = _mm256_shuffle_ps(ab01, ab23, 0x44), b = _mm256_shuffle_ps(ab01, ab23, 0xEE);
        __m256 c = _mm256_shuffle_ps(cd01, cd23, 0x44), d = _mm256_shuffle_ps(cd01, cd23, 0xEE);
        switch (taps.fold) {
        case EF_FOLD_THREE:
            store_channel(first + x, a);
            store_channel(second + x, b);
            store_channel(third + x, c);
            break;
        case EF_FOLD_ONE:
            store_channel(first + x, _mm256_add_ps(_mm256_add_ps(a, c), _mm256_add_ps(b, d)));
            break;
        case EF_FOLD_TWO:
            store_channel(first + x, _mm256_add_ps(a, c));
            store_channel(second + x, _mm256_add_ps(b, d));
            break;
        case EF_FOLD_YUYV:
            store_channel(first + x, _mm256_add_ps(a, c));
            store_channel(second + x, b);
            store_channel(third + x, d);
            break;
        }
    }
    return x;
}

KERNEL void ef_blend_columns_avx2(const ef_column_taps *taps, const float *row, int begin, int end,
                                  float *const channels[3]) {
    switch (taps->chunks) {
    case 1: begin = blend_columns(*taps, 1, row, begin, end, channels); break;
    case 2: begin = blend_columns(*taps, 2, row, begin, end, channels); break;
    case 3: begin = blend_columns(*taps, 3, row, begin, end, channels); break;
    default: begin = blend_columns(*taps, taps->chunks, row, begin, end, channels);
    }
    ef_blend_columns_scalar(taps, row, begin, end, channels);
}

KERNEL void ef_sample_avx2(const ef_samples *samples, const uint8_t *row, int x, int end,
                           float *out) {
    const ef_samples s = *samples;
    for (const int32_t *windows = s.windows + x / EF_LANES; x + 8 <= end; x += 8, windows += 2) {
        __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(row + windows[1]),
                                            (const __m128i *)(row + windows[0]));
        bytes = _mm256_shuffle_epi8(bytes, _mm256_loadu_si256((const __m256i *)(s.places + x)));
        _mm256_storeu_ps(out + x,
                         _mm256_mul_ps(_mm256_cvtepi32_ps(bytes), _mm256_set1_ps(1 / 255.0f)));
    }
    ef_sample_scalar(samples, row, x, end, out);
}

/* Sums and weights fit in the low halves of their lanes, so a 16-bit multiply will do. */
INLINE __m256i weigh_sums(const float *sums, int weight) {
    __m256 scaled = _mm256_mul_ps(_mm256_loadu_ps(sums), _mm256_set1_ps(EF_SUM_UNIT));
    return _mm256_mulhi_epu16(_mm256_cvttps_epi32(scaled), _mm256_set1_epi32(weight));
}

KERNEL void ef_blend_fixed_avx2(const float *upper, const float *lower, int lower_weight, int x,
                                int end, float *out) {
    for (; x + 8 <= end; x += 8) {
        __m256i quarters = _mm256_add_epi32(weigh_sums(upper + x, EF_FIXED_ONE - lower_weight),
                                            weigh_sums(lower + x, lower_weight));
        __m256i levels = _mm256_srli_epi32(_mm256_add_epi32(quarters, _mm256_set1_epi32(2)), 2);
        _mm256_storeu_ps(out + x,
                         _mm256_div_ps(_mm256_cvtepi32_ps(levels), _mm256_set1_ps(255.0f)));
    }
    ef_blend_fixed_scalar(upper, lower, lower_weight, x, end, out);
}

INLINE __m256 load_minus(const float *values, float offset) {
    return _mm256_sub_ps(_mm256_loadu_ps(values), _mm256_set1_ps(offset));
}

INLINE __m256 add_scaled(__m256 sum, __m256 values, float gain) {
    return _mm256_fmadd_ps(values, _mm256_set1_ps(gain), sum);
}

INLINE __m256 positive_part(__m256 x) { return _mm256_max_ps(x, _mm256_setzero_ps()); }

INLINE void store_clamped(float *out, __m256 x) {
    _mm256_storeu_ps(out, _mm256_min_ps(positive_part(x), _mm256_set1_ps(1.0f)));
}

KERNEL void ef_yuv_to_rgb_avx2(const ef_yuv_matrix *matrix, float *const yuv[3], int x, int end,
                               float *const rgb[3]) {
    const ef_yuv_matrix m = *matrix;
    const float *luma = yuv[0], *chroma_u = yuv[1], *chroma_v = yuv[2];
    float *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (; x + 8 <= end; x += 8) {
        __m256 y = positive_part(load_minus(luma + x, m.black));
        __m256 u = load_minus(chroma_u + x, EF_CHROMA_ZERO),
               v = load_minus(chroma_v + x, EF_CHROMA_ZERO);
        y = _mm256_mul_ps(y, _mm256_set1_ps(m.luma_gain));
        store_clamped(red + x, add_scaled(y, v, m.red_v));
        store_clamped(green + x, add_scaled(add_scaled(y, u, m.green_u), v, m.green_v));
        store_clamped(blue + x, add_scaled(y, u, m.blue_u));
    }
    ef_yuv_to_rgb_scalar(matrix, yuv, x, end, rgb);
}

INLINE __m256i load_levels(const float *values) {
    return _mm256_cvttps_epi32(add_scaled(_mm256_set1_ps(0.5f), _mm256_loadu_ps(values), 255.0f));
}

/* Each store runs four bytes past its four pixels, into the next two. */
KERNEL void ef_pack_bytes_avx2(float *const rgb[3], int x, int end, uint8_t *out) {
    const float *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    const __m256i close_gaps = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    for (; x + 8 + 2 <= end; x += 8) {
        __m256i pixels = load_levels(red + x);
        pixels = _mm256_or_si256(pixels, _mm256_slli_epi32(load_levels(green + x), 8));
        pixels = _mm256_or_si256(pixels, _mm256_slli_epi32(load_levels(blue + x), 16));
        pixels = _mm256_shuffle_epi8(pixels, close_gaps);
        _mm_storeu_si128((__m128i *)(out + 3 * x), _mm256_castsi256_si128(pixels));
        _mm_storeu_si128((__m128i *)(out + 3 * x + 12), _mm256_extracti128_si256(pixels, 1));
    }
    ef_pack_bytes_scalar(rgb, x, end, out);
}

KERNEL bool ef_pick_avx2(const ef_score_map *map, float threshold, int anchor, int end,
                         ef_picks *picks) {
    const __m256 floor = _mm256_set1_ps(threshold);
    __m256 faults = _mm256_setzero_ps(); /* x - x is zero unless x is NaN or infinite */
    for (; anchor + 8 <= end; anchor += 8) {
        __m256 best = floor;
        __m256i best_class = _mm256_setzero_si256();
        for (int class_id = 0; class_id < map->classes; class_id++) {
            __m256 score = _mm256_loadu_ps(map->values + class_id * map->class_step + anchor);
            __m256i better = _mm256_castps_si256(_mm256_cmp_ps(score, best, _CMP_GT_OQ));
            best_class = _mm256_blendv_epi8(best_class, _mm256_set1_epi32(class_id), better);
            best = _mm256_max_ps(score, best);
            faults = _mm256_or_ps(faults, _mm256_sub_ps(score, score));
        }
        unsigned passed = (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(best, floor, _CMP_GT_OQ));
        if (!passed) continue;
        float scores[8];
        int32_t class_ids[8];
        _mm256_storeu_ps(scores, best);
        _mm256_storeu_si256((__m256i *)class_ids, best_class);
        for (; passed; passed &= passed - 1) {
            int lane = __builtin_ctz(passed);
            ef_append_pick(picks, anchor + lane, class_ids[lane], scores[lane]);
        }
    }
    if (_mm256_movemask_ps(_mm256_cmp_ps(faults, faults, _CMP_UNORD_Q))) return false;
    return ef_pick_scalar(map, threshold, anchor, end, picks);
}

INLINE __m256 exp_of_negative(__m256 x) {
    x = _mm256_max_ps(_mm256_mul_ps(x, _mm256_set1_ps(EF_LOG2_E)), _mm256_set1_ps(EF_EXP2_FLOOR));
    __m256 whole = _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    __m256 fraction = _mm256_sub_ps(x, whole), power = _mm256_set1_ps(ef_exp2_series[0]);
    for (int term = 1; term < EF_EXP2_TERMS; term++)
        power = _mm256_fmadd_ps(power, fraction, _mm256_set1_ps(ef_exp2_series[term]));
    __m256i exponent = _mm256_slli_epi32(_mm256_cvtps_epi32(whole), 23);
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(power), exponent));
}

KERNEL void ef_bin_means_avx2(const float *logits, int count, float *means) {
    for (int i = 0; i < count; i += 8) {
        __m256 peak = _mm256_loadu_ps(logits + i), total = _mm256_setzero_ps(), moment = total;
        for (int bin = 1; bin < EF_BINS; bin++)
            peak = _mm256_max_ps(peak, _mm256_loadu_ps(logits + bin * EF_BIN_BATCH + i));
        for (int bin = 0; bin < EF_BINS; bin++) {
            __m256 logit = _mm256_loadu_ps(logits + bin * EF_BIN_BATCH + i);
            __m256 weight = exp_of_negative(_mm256_sub_ps(logit, peak));
            total = _mm256_add_ps(total, _mm256_add_ps(weight, _mm256_sub_ps(logit, logit)));
            moment = add_scaled(moment, weight, (float)bin);
        }
        _mm256_storeu_ps(means + i, _mm256_div_ps(moment, total));
    }
}

INLINE __m256 shared_length(__m256 low, __m256 high, float other_low, float other_high) {
    return positive_part(_mm256_sub_ps(_mm256_min_ps(high, _mm256_set1_ps(other_high)),
                                       _mm256_max_ps(low, _mm256_set1_ps(other_low))));
}

/* No fused operations here: every instruction set must keep exactly the same boxes. */
KERNEL bool ef_is_suppressed_avx2(const ef_kept *kept, int i, int end, ef_box box, int32_t class_id,
                                  float iou) {
    const __m256 box_area = _mm256_set1_ps(ef_box_area(box));
    for (; i + 8 <= end; i += 8) {
        __m256 x1 = _mm256_loadu_ps(kept->x1 + i), y1 = _mm256_loadu_ps(kept->y1 + i);
        __m256 x2 = _mm256_loadu_ps(kept->x2 + i), y2 = _mm256_loadu_ps(kept->y2 + i);
        __m256 shared = _mm256_mul_ps(shared_length(x1, x2, box.x1, box.x2),
                                      shared_length(y1, y2, box.y1, box.y2));
        __m256 area = _mm256_mul_ps(_mm256_sub_ps(x2, x1), _mm256_sub_ps(y2, y1));
        __m256 ratio = _mm256_div_ps(shared, _mm256_sub_ps(_mm256_add_ps(area, box_area), shared));
        __m256i classes = _mm256_loadu_si256((const __m256i *)(kept->class_ids + i));
        __m256 alike =
            _mm256_castsi256_ps(_mm256_cmpeq_epi32(classes, _mm256_set1_epi32(class_id)));
        if (!_mm256_testz_ps(alike, _mm256_cmp_ps(ratio, _mm256_set1_ps(iou), _CMP_GT_OQ)))
            return true;
    }
    return ef_is_suppressed_scalar(kept, i, end, box, class_id, iou);
}

const ef_kernels ef_kernels_avx2 = {
    .name = "avx2",
    .blend_rows = ef_blend_rows_avx2,
    .blend_columns = ef_blend_columns_avx2,
    .sample = ef_sample_avx2,
    .blend_fixed = ef_blend_fixed_avx2,
    .yuv_to_rgb = ef_yuv_to_rgb_avx2,
    .pack_bytes = ef_pack_bytes_avx2,
    .pick = ef_pick_avx2,
    .bin_means = ef_bin_means_avx2,
    .is_suppressed = ef_is_suppressed_avx2,
};

#endif
