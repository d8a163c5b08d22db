/* Holds this CPU's fastest kernels to the scalar ones on seeded random input, without Python, so
 * that it can run under qemu. Buffers have their exact sizes, for the sanitizers to watch. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boxes.h"
#include "letterbox.h"

#define CASES 600
#define MOST_DETECTIONS 40
#define BOX_ROWS (EF_SIDES * EF_BINS)
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "case %d, line %d: %s\n", case_number, __LINE__, #condition);          \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static int case_number;

static int below(int limit) {
    static uint64_t state = 7;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)((state >> 33) % (uint64_t)limit);
}

static float *random_floats(int count, float low, float step, int steps) {
    float *values = malloc(count * sizeof(float));
    for (int i = 0; i < count; i++) values[i] = low + step * (float)below(steps);
    return values;
}

static void compare_letterbox(const ef_kernels *const kernels[2]) {
    ef_geometry g = {.format = case_number % EF_FORMAT_COUNT};
    const int unit = g.format == EF_NV12 || g.format == EF_YUYV ? 2 : 1;
    g.area = below(2);
    g.frame_height = unit * (1 + below(40));
    g.frame_width = unit * (1 + below(100));
    g.height = 1 + below(40);
    g.width = 1 + below(70);
    if (below(4) == 0) { /* at an odd whole ratio, bilinear only samples */
        const int ratio = 1 + 2 * below(3);
        g.frame_height = (g.height *= unit) * ratio;
        g.frame_width = (g.width *= unit) * ratio;
    }
    g.top = below(3);
    g.left = below(3);
    g.input_height = g.top + g.height + below(3);
    g.input_width = g.left + g.width + below(3);
    REQUIRE(!ef_geometry_problem(&g));

    const int row_bytes = g.frame_width * ef_pixel_bytes(g.format), stride = row_bytes + below(5);
    const int bytes = (ef_frame_rows(&g) - 1) * stride + row_bytes;
    const int count = 3 * g.input_height * g.input_width;
    const ef_yuv_matrix matrix = ef_make_yuv_matrix(case_number % 5 < 2, below(2));
    uint8_t *pixels = malloc(bytes);
    for (int i = 0; i < bytes; i++) pixels[i] = (uint8_t)below(256);
    float *out[2];
    uint8_t *packed = malloc(count);
    for (int k = 0; k < 2; k++) {
        out[k] = random_floats(count, NAN, 0, 1);
        ef_letterbox *letterbox = ef_letterbox_new(&g, kernels[k]);
        ef_letterbox_run(letterbox, pixels, stride, &matrix, out[k]);
        ef_letterbox_run_bytes(letterbox, pixels, stride, &matrix, packed);
        for (int i = 0; i < count; i++)
            REQUIRE(fabsf(packed[i] - 255 * out[k][i % 3 * (count / 3) + i / 3]) < 0.501f);
        ef_letterbox_free(letterbox);
    }
    for (int i = 0; i < count; i++) REQUIRE(fabsf(out[0][i] - out[1][i]) < 1e-5f);
    free(packed);
    free(pixels);
    free(out[0]);
    free(out[1]);
}

typedef struct {
    int count; /* -1 after a fault */
    ef_box boxes[MOST_DETECTIONS];
    float scores[MOST_DETECTIONS];
    int32_t class_ids[MOST_DETECTIONS];
} outcome;

static outcome decode(const ef_kernels *kernels, ef_score_map map, ef_matrix boxes, int anchors,
                      bool dfl) {
    const int most = anchors < MOST_DETECTIONS ? anchors : MOST_DETECTIONS;
    const ef_mapping mapping = {-500, -500, 1, 1, 2000, 2000};
    ef_decoder *decoder = ef_decoder_new(anchors, 0.25f, 0.5f, most, kernels);
    outcome found = {.count = -1};
    ef_decoder_begin(decoder);
    if (ef_decoder_select(decoder, &map, anchors, dfl)) {
        memcpy(decoder->columns, decoder->picks.anchors, decoder->picks.count * sizeof(int32_t));
        if (dfl ? ef_decoder_add_dfl(decoder, boxes, 13, 8) : ef_decoder_add_xywh(decoder, boxes))
            found.count =
                ef_decoder_finish(decoder, mapping, found.boxes, found.scores, found.class_ids);
    }
    ef_decoder_free(decoder);
    return found;
}

/* Returns the number of detections, or -1 for a fault. */
static int compare_decoder(const ef_kernels *const kernels[2]) {
    const int anchors = 1 + below(120), classes = 1 + below(3), size = BOX_ROWS * anchors;
    const bool dfl = below(2);
    const float faults[] = {NAN, INFINITY, -INFINITY};
    float *scores = dfl ? random_floats(classes * anchors, -4, 0.25f, 32)
                        : random_floats(classes * anchors, 0, 0.0625f, 16);
    float *values = dfl ? random_floats(size, -20, case_number % 7 ? 0.01f : 0.3f, 1000)
                        : random_floats(size, 8, 8, 5);
    const float fault = faults[below(3)];
    if (case_number % 10 == 0) scores[below(classes * anchors)] = fault;
    if (case_number % 10 == 1) values[below(size)] = fault;
    const ef_score_map map = {scores, anchors, classes};
    const ef_matrix boxes =
        below(2) ? (ef_matrix){values, anchors, 1} : (ef_matrix){values, 1, BOX_ROWS};

    const outcome a = decode(kernels[0], map, boxes, anchors, dfl);
    const outcome b = decode(kernels[1], map, boxes, anchors, dfl);
    REQUIRE(a.count == b.count);
    for (int i = 0; i < a.count; i++) {
        const ef_box p = a.boxes[i], q = b.boxes[i];
        REQUIRE(a.scores[i] == b.scores[i] && a.class_ids[i] == b.class_ids[i]);
        REQUIRE(fabsf(p.x1 - q.x1) < 1e-3f && fabsf(p.y1 - q.y1) < 1e-3f);
        REQUIRE(fabsf(p.x2 - q.x2) < 1e-3f && fabsf(p.y2 - q.y2) < 1e-3f);
    }
    free(scores);
    free(values);
    return a.count;
}

int main(void) {
    const ef_kernels *const kernels[2] = {ef_available_kernels(0), &ef_kernels_scalar};
    int with_boxes = 0, with_faults = 0;
    for (case_number = 0; case_number < CASES; case_number++) {
        compare_letterbox(kernels);
        const int found = compare_decoder(kernels);
        with_boxes += found > 0;
        with_faults += found < 0;
    }
    REQUIRE(with_boxes > CASES / 2 && with_faults > CASES / 10);
    printf("%s equals scalar\n", kernels[0]->name);
    return 0;
}
