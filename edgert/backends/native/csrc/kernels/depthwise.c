/* DEPTHWISE_CONV_2D: finds the input rows under each output row and hands them to a microkernel. */
#include "../isa/depthwise.h"
#include "../records/convolution.h"

void ert_depthwise(const ert_call *call) {
    const ert_depthwise_params *params = call->params;
    const ert_window *w = &params->window;
    const ert_depthwise_header *packed = call->constants[0];
    const struct ert_depthwise *family = packed->is_portable ? &ert_portable_depthwise : call->isa->depthwise;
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
