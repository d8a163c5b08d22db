/* The kernels in plain C. kernels.h says what each one does. */
#include "kernels.h"

void ef_blend_rows_scalar(const ef_row_taps *taps, int begin, int end, float *restrict out) {
    for (int i = begin; i < end; i++) out[i] = 0.0f;
    for (int tap = 0; tap < taps->count; tap++) {
        const uint8_t *row = taps->first + tap * taps->stride_bytes;
        float weight = taps->weights[tap];
        for (int i = begin; i < end; i++) out[i] += weight * (float)row[i];
    }
}

void ef_blend_columns_scalar(const ef_column_taps *taps, const float *row, int begin, int end,
                             float *const channels[3]) {
    for (int x = begin; x < end; x++) {
        float sum[EF_LANES] = {0};
        for (int chunk = 0; chunk < taps->chunks; chunk++) {
            const float *values = row + taps->starts[x] + chunk * taps->chunk_step;
            const float *weights = taps->weights + ((size_t)chunk * taps->width + x) * EF_LANES;
            for (int lane = 0; lane < EF_LANES; lane++) sum[lane] += values[lane] * weights[lane];
        }
        switch (taps->fold) {
        case EF_FOLD_THREE:
            for (int lane = 0; lane < 3; lane++) channels[lane][x] = ef_min(sum[lane], 1.0f);
            break;
        case EF_FOLD_ONE:
            channels[0][x] = ef_min((sum[0] + sum[2]) + (sum[1] + sum[3]), 1.0f);
            break;
        case EF_FOLD_TWO:
            channels[0][x] = ef_min(sum[0] + sum[2], 1.0f);
            channels[1][x] = ef_min(sum[1] + sum[3], 1.0f);
            break;
        case EF_FOLD_YUYV:
            channels[0][x] = ef_min(sum[0] + sum[2], 1.0f);
            channels[1][x] = ef_min(sum[1], 1.0f);
            channels[2][x] = ef_min(sum[3], 1.0f);
            break;
        }
    }
}

void ef_sample_scalar(const ef_samples *samples, const uint8_t *row, int begin, int end,
                      float *out) {
    for (int x = begin; x < end; x++)
        out[x] = row[samples->windows[x / EF_LANES] + (uint8_t)samples->places[x]] * (1 / 255.0f);
}

void ef_blend_fixed_scalar(const float *upper, const float *lower, int lower_weight, int begin,
                           int end, float *out) {
    for (int x = begin; x < end; x++)
        out[x] = ef_fixed_blend((int)(upper[x] * EF_SUM_UNIT), (int)(lower[x] * EF_SUM_UNIT),
                                lower_weight);
}

void ef_yuv_to_rgb_scalar(const ef_yuv_matrix *matrix, float *const yuv[3], int begin, int end,
                          float *const rgb[3]) {
    for (int x = begin; x < end; x++) {
        ef_rgb pixel = ef_yuv_pixel(*matrix, yuv[0][x], yuv[1][x], yuv[2][x]);
        rgb[0][x] = pixel.red;
        rgb[1][x] = pixel.green;
        rgb[2][x] = pixel.blue;
    }
}

void ef_pack_bytes_scalar(float *const rgb[3], int begin, int end, uint8_t *out) {
    for (int x = begin; x < end; x++)
        for (int i = 0; i < 3; i++) out[3 * x + i] = (uint8_t)ef_to_byte(rgb[i][x]);
}

bool ef_pick_scalar(const ef_score_map *map, float threshold, int begin, int end, ef_picks *picks) {
    for (int anchor = begin; anchor < end; anchor++) {
        float best = threshold;
        int best_class = -1;
        for (int class_id = 0; class_id < map->classes; class_id++) {
            float score = map->values[class_id * map->class_step + anchor];
            if (!ef_is_finite(score)) return false;
            if (score > best) {
                best = score;
                best_class = class_id;
            }
        }
        if (best_class >= 0) ef_append_pick(picks, anchor, best_class, best);
    }
    return true;
}

static void ef_bin_means_scalar(const float *logits, int count, float *means) {
    for (int i = 0; i < count; i++) means[i] = ef_bin_mean(logits + i, EF_BIN_BATCH);
}

bool ef_is_suppressed_scalar(const ef_kept *kept, int begin, int end, ef_box box, int32_t class_id,
                             float iou) {
    for (int i = begin; i < end; i++) {
        ef_box other = {kept->x1[i], kept->y1[i], kept->x2[i], kept->y2[i]};
        if (kept->class_ids[i] == class_id && ef_boxes_overlap(other, box, iou)) return true;
    }
    return false;
}

const ef_kernels ef_kernels_scalar = {
    .name = "scalar",
    .blend_rows = ef_blend_rows_scalar,
    .blend_columns = ef_blend_columns_scalar,
    .sample = ef_sample_scalar,
    .blend_fixed = ef_blend_fixed_scalar,
    .yuv_to_rgb = ef_yuv_to_rgb_scalar,
    .pack_bytes = ef_pack_bytes_scalar,
    .pick = ef_pick_scalar,
    .bin_means = ef_bin_means_scalar,
    .is_suppressed = ef_is_suppressed_scalar,
};
