/* The 8-bit pools and MEAN. The pools work on stored values and never rescale, like the reference's. */
#include "../core/window.h"
#include "../isa/pooling.h"
#include "../records/pooling.h"

/* `partial` is an int32 total for each channel, or for ERT_MAXIMUM a byte. */
static void begin(const ert_reduction *r, uint8_t *partial, int32_t channels) {
    if (r->operation == ERT_MAXIMUM)
        memset(partial, r->quantization.low ^ r->quantization.flip, (size_t)channels);
    else
        memset(partial, 0, channels * sizeof(int32_t));
}

static void take(const ert_call *call, const ert_reduction *r, uint8_t *partial, const ert_pixels *pixels) {
    if (r->operation == ERT_MAXIMUM)
        call->isa->pooling->maximum(partial, pixels);
    else
        call->isa->pooling->sum((ert_int32 *)partial, pixels);
}

static void finish(const ert_reduction *r, const uint8_t *partial, int32_t channels, int32_t count, uint8_t *out) {
    const ert_quantization q = r->quantization;
    const ert_int32 *totals = (const ert_int32 *)partial;
    if (r->operation == ERT_MAXIMUM) {
        /* The maxima may already lie in the output. */
        if (partial == out && q.high == INT8_MAX) return;
        for (int32_t i = 0; i < channels; i++) out[i] = (uint8_t)(ert_min(ert_signed(partial[i], q.flip), q.high) ^ q.flip);
    } else if (r->operation == ERT_MEAN) {
        for (int32_t i = 0; i < channels; i++)
            out[i] = ert_finish(ert_scale(ert_wrapping_add(totals[i], r->offset), r->mantissa, r->shift), &q);
    } else {
        /* Ties go away from the stored zero. Half a unit keeps the exact quotient of two integers clear of a whole
         * number, by far more than the reciprocal's error. */
        double reciprocal = 1.0 / count;
        for (int32_t i = 0; i < channels; i++) {
            int32_t total = totals[i] + q.flip * count;
            int32_t magnitude = (int32_t)(((total < 0 ? -total : total) + count / 2 + 0.5) * reciprocal);
            out[i] = (uint8_t)(ert_clamp((total < 0 ? -magnitude : magnitude) - q.flip, q.low, q.high) ^ q.flip);
        }
    }
}

static ert_range covered(const ert_axis *axis, int32_t position) {
    int32_t start = ert_tap(axis, position, 0);
    return (ert_range){ert_max(start, 0), ert_min(start + axis->kernel, axis->size)};
}

void ert_pool(const ert_call *call) {
    const ert_pool_params *params = call->params;
    const ert_reduction *r = &params->reduction;
    const ert_window *w = &params->window;
    int32_t width = w->x.out_size, channels = w->channels;
    ert_range share = ert_share_of_step(call, width, 1);
    for (int32_t pixel = share.start; pixel < share.stop;) {
        int32_t row = pixel / width, top = row / w->y.out_size * w->y.size;
        ert_range lines = covered(&w->y, row % w->y.out_size);
        uint8_t *out_row = ert_row(&call->operands[1], row);
        for (int32_t x = pixel % width; x < width && pixel < share.stop; x++, pixel++) {
            ert_range columns = covered(&w->x, x);
            uint8_t *out = out_row + x * channels, *partial = r->operation == ERT_MAXIMUM ? out : call->scratch;
            ert_pixels pixels = {NULL, columns.stop - columns.start, channels, (size_t)channels, r->quantization.flip};
            begin(r, partial, channels);
            for (int32_t line = lines.start; line < lines.stop; line++) {
                pixels.data = ert_row(&call->operands[0], top + line) + columns.start * channels;
                take(call, r, partial, &pixels);
            }
            finish(r, partial, channels, (lines.stop - lines.start) * pixels.pixels, out);
        }
    }
}

void ert_global_pool(const ert_call *call) {
    const ert_global_pool_params *params = call->params;
    const ert_reduction *r = &params->reduction;
    const ert_rows *input = &call->operands[0], *output = &call->operands[1];
    int32_t channels = params->channels;
    ert_pixels pixels = {NULL, params->pixels, channels, (size_t)channels, r->quantization.flip};
    if (params->groups) {
        ert_range share = ert_share_of_step(call, params->groups, 1);
        for (int32_t group = share.start; group < share.stop; group++) {
            int32_t unused = 0;
            pixels.data = ert_span(input, group * params->pixels * channels, &unused);
            begin(r, call->scratch, channels);
            take(call, r, call->scratch, &pixels);
            finish(r, call->scratch, channels, params->pixels, ert_span(output, group * channels, &unused));
        }
        return;
    }
    if (call->start == 0) begin(r, call->carry, channels);
    for (int32_t row = call->start, rows; row < call->stop; row += rows) {
        rows = ert_min(call->stop - row, ert_rows_before_wrap(input, row));
        pixels.data = ert_row(input, row);
        pixels.pixels = rows * params->pixels;
        take(call, r, call->carry, &pixels);
    }
    if (call->stop == call->rows) finish(r, call->carry, channels, call->rows * params->pixels, output->data);
}
