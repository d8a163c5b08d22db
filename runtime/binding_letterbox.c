/* edgefire._core.Resampler: the letterbox for one size and format of frame. */
#include "binding.h"

#include "letterbox.h"

typedef struct {
    PyObject ob_base;
    ef_geometry geometry;
    ef_letterbox *letterbox;
    bool busy;
} Resampler;

static bool find_format(const char *name, ef_format *format) {
    for (*format = 0; *format < EF_FORMAT_COUNT; ++*format)
        if (strcmp(name, ef_format_name(*format)) == 0) return true;
    ef_raise("InputError", "There is no pixel format '%s'.", name);
    return false;
}

static PyObject *resampler_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"format", "frame_hw",        "input_hw", "content_xywh",
                            "area",   "instruction_set", NULL};
    const char *format, *instruction_set = NULL;
    ef_geometry g;
    int area;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "s(ii)(ii)(iiii)p|z", names, &format,
                                     &g.frame_height, &g.frame_width, &g.input_height,
                                     &g.input_width, &g.left, &g.top, &g.width, &g.height, &area,
                                     &instruction_set))
        return NULL;
    g.area = area;
    const ef_kernels *kernels = ef_find_kernels(instruction_set);
    if (!kernels || !find_format(format, &g.format)) return NULL;
    const char *problem = ef_geometry_problem(&g);
    if (problem)
        return ef_raise("InputError", "Cannot letterbox a %dx%d %s frame to %dx%d: %s.",
                        g.frame_height, g.frame_width, format, g.input_height, g.input_width,
                        problem);
    Resampler *self = (Resampler *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->geometry = g;
    self->letterbox = ef_letterbox_new(&g, kernels);
    if (self->letterbox) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void resampler_dealloc(PyObject *object) {
    ef_letterbox_free(((Resampler *)object)->letterbox);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *run(Resampler *self, PyObject *arguments, bool bytes) {
    PyObject *pixels_array, *out_array, *result = NULL;
    int bt709, full_range;
    if (!PyArg_ParseTuple(arguments, "OOpp", &pixels_array, &out_array, &bt709, &full_range))
        return NULL;
    const ef_geometry *g = &self->geometry;
    const int depth = ef_pixel_bytes(g->format);
    const ef_array_spec pixels_spec = {"pixels",
                                       EF_UINT8,
                                       EF_READ_ROWS,
                                       depth == 1 ? 2 : 3,
                                       {ef_frame_rows(g), g->frame_width, depth}};
    const int height = g->input_height, width = g->input_width;
    const ef_array_spec out_spec =
        bytes ? (ef_array_spec){"out", EF_UINT8, EF_WRITE, 4, {1, height, width, 3}}
              : (ef_array_spec){"out", EF_FLOAT32, EF_WRITE, 4, {1, 3, height, width}};
    Py_buffer pixels = {0}, out = {0};
    if (ef_borrow(pixels_array, pixels_spec, &pixels) && ef_borrow(out_array, out_spec, &out) &&
        ef_check_idle(self->busy)) {
        const ef_yuv_matrix matrix = ef_make_yuv_matrix(bt709, full_range);
        if (bytes)
            EF_WITHOUT_GIL(self, ef_letterbox_run_bytes(self->letterbox, pixels.buf,
                                                        pixels.strides[0], &matrix, out.buf));
        else
            EF_WITHOUT_GIL(self, ef_letterbox_run(self->letterbox, pixels.buf, pixels.strides[0],
                                                  &matrix, out.buf));
        result = Py_NewRef(Py_None);
    }
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&out);
    return result;
}

static PyObject *resampler_run(PyObject *object, PyObject *arguments) {
    return run((Resampler *)object, arguments, false);
}

static PyObject *resampler_run_bytes(PyObject *object, PyObject *arguments) {
    return run((Resampler *)object, arguments, true);
}

static PyMethodDef methods[] = {
    {"run", resampler_run, METH_VARARGS, "run(pixels, out, bt709, full_range)"},
    {"run_bytes", resampler_run_bytes, METH_VARARGS, "The same, into (1, H, W, 3) bytes."},
    {0},
};

PyTypeObject ef_resampler_type = {
    /* clang-format off */
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "edgefire._core.Resampler",
    /* clang-format on */
    .tp_doc = "The letterbox for one size and format of frame.",
    .tp_basicsize = sizeof(Resampler),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = resampler_new,
    .tp_dealloc = resampler_dealloc,
    .tp_methods = methods,
};
