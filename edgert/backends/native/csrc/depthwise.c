/* DEPTHWISE_CONV_2D: finds the input rows under each output row and hands them to a microkernel. */
#include "depthwise.h"

enum { PADDING_SLACK = 64 };

typedef struct {
    int32_t channels;
    ert_quantization quantization;
    ert_window window; /* for packing, its sizes and padding are 0, so that inputs of any size share the result */
} depthwise_params;

/* The packed form is this, then the padding pixel, then the microkernel's own at `offset`. */
typedef struct {
    int32_t portable, offset;
} header;

static void run(const ert_call *call) {
    const depthwise_params *params = call->params;
    const ert_window *w = &params->window;
    const header *packed = call->constants[0];
    const struct ert_depthwise *family = packed->portable ? &ert_portable_depthwise : call->isa->depthwise;
    const uint8_t *rows[ERT_MAX_WINDOW_ROWS];
    ert_depthwise_row job = {
        .window = w,
        .quantization = &params->quantization,
        .channels = params->channels,
        .packed = (const uint8_t *)packed + packed->offset,
        .rows = rows,
        .padding = (const uint8_t *)(packed + 1),
    };
    int32_t width = w->x.out_size;
    ert_range pixels = ert_share_of_step(call, width, 1);
    for (int32_t pixel = pixels.start; pixel < pixels.stop; pixel += job.stop - job.first) {
        int32_t row = call->parts == 1 && pixel == pixels.start ? call->start : pixel / width;
        int32_t image = row < w->y.out_size ? 0 : row / w->y.out_size, y = row - image * w->y.out_size;
        for (int32_t k = 0; k < w->y.kernel; k++) {
            int32_t line = ert_tap(&w->y, y, k);
            rows[k] = ert_inside(&w->y, line) ? ert_row(&call->operands[0], image * w->y.size + line) : NULL;
        }
        job.first = pixel - row * width;
        job.stop = ert_min(width, job.first + pixels.stop - pixel);
        job.output = ert_row(&call->operands[1], row);
        family->row(&job);
    }
}

static size_t pack(const ert_isa *isa, const void *given, const void *const *sources, uint8_t *packed) {
    const depthwise_params *params = given;
    const ert_window *w = &params->window;
    const ert_quantization *q = &params->quantization;
    ert_filter filter = {params->channels, w->y.kernel, w->x.kernel, *q,  sources[0],
                         sources[1],       sources[2],  sources[3],  NULL};
    bool portable = params->channels != w->channels || !isa->depthwise->pack(&filter, w, NULL);
    const struct ert_depthwise *family = portable ? &ert_portable_depthwise : isa->depthwise;
    int32_t padding = w->channels + PADDING_SLACK;
    header head = {portable, ert_round_up((int32_t)sizeof head + padding, ERT_PACK_ALIGNMENT)};
    if (packed) {
        memcpy(packed, &head, sizeof head);
        memset(packed + sizeof head, q->input_zero ^ q->flip, (size_t)padding);
    }
    return head.offset + family->pack(&filter, w, packed ? packed + head.offset : NULL);
}

const ert_kernel ert_depthwise_kernel = {run, pack};
