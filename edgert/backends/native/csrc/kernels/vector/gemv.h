/* Layers that take one vector at a time: float32 ones with few vectors, and hybrid ones. */
#include "dense.h"
#include "dots.h"

VECTOR_KERNEL float_gemv(const ert_call *call) {
    const ert_float_gemv_params p = *(const ert_float_gemv_params *)call->params;
    const ert_float *weights = call->constants[0], *bias = call->constants[1];
    ert_range channels = ert_share(call, p.channels, ERT_PANEL);
    for (int32_t vector = call->start * p.per_row; vector < call->stop * p.per_row; vector++) {
        const ert_float *in = cursor_at(&call->operands[0], vector, p.depth).at;
        ert_float *out = cursor_at(&call->operands[1], vector, p.channels).at;
        for (int32_t c = channels.start; c < channels.stop; c += LANES) {
            int32_t count = channels.stop - c;
            floats sums = dot_products(in, weights + c * p.depth, p.depth, count) + load_some(bias + c, count);
            store_some(out + c, clamp(sums, splat(p.range.low), splat(p.range.high)), count);
        }
    }
}

typedef struct {
    float scale, inverse;
    int32_t zero, lowest;
} grid;

/* The int8 grid that the reference picks for some values. */
static grid grid_of(const ert_hybrid_conv_params *p, const ert_float *values) {
    floats below = {0}, above = {0};
    for (int32_t i = 0; i < p->spanned; i += LANES) {
        floats some = load_some(values + i, p->spanned - i);
        below = maximum(below, -some);
        above = maximum(above, some);
    }
    float depth = maximum_of_lanes(below)[0], height = maximum_of_lanes(above)[0];
    if (depth == 0 && height == 0) return (grid){1, 1, 0, -127};
    if (!p->is_asymmetric) {
        float extent = depth > height ? depth : height;
        return (grid){extent / 127, 127 / extent, 0, -127};
    }
    double scale = (p->is_litert ? (double)(height + depth) : (double)height + depth) / 255;
    double zero = 128 + depth / scale < 127 + height / scale ? depth / scale - 128 : 127 - height / scale;
    zero = zero > -128 ? (zero < 127 ? zero : 127) : -128;
    return (grid){(float)scale, 1 / (float)scale, (int32_t)(zero + (zero < 0 ? -0.5 : 0.5)), -128};
}

/* Leaves out the zero point. It writes whole vectors, so `to` is padded. */
ERT_INLINE void quantize_terms(ert_int16 *to, const ert_float *from, int32_t count, grid g, bool is_litert) {
    typedef int16_t halves __attribute__((vector_size(2 * LANES)));
    for (int32_t i = 0; i < count; i += LANES) {
        floats steps = clamp(load_some(from + i, count - i) * g.inverse, splat(-512), splat(512));
        ints stored = is_litert ? truncated(steps + with_sign_of(steps, 0.5f)) + g.zero
                                : truncated(nudged(steps + (float)g.zero));
        stored = smaller(larger(stored, splat_int(g.lowest)), splat_int(INT8_MAX));
        halves narrow = __builtin_convertvector(stored - g.zero, halves);
        memcpy(to + i, &narrow, sizeof narrow);
    }
}

/* Scratch holds one pixel's quantized terms, and then its gathered ones unless the layer is pointwise. */
VECTOR_KERNEL hybrid_conv(const ert_call *call) {
    const ert_hybrid_conv_params p = *(const ert_hybrid_conv_params *)call->params;
    const int8_t *weights = call->constants[0];
    const ert_float *scales = call->constants[1], *bias = call->constants[2];
    const ert_window *w = &p.conv.window;
    int32_t terms = w->y.kernel * w->x.kernel * w->channels, depth = ert_round_up(terms, ERT_BYTE_DEPTH);
    ert_int16 *quantized = (ert_int16 *)call->scratch;
    floats low = splat(p.conv.range.low), high = splat(p.conv.range.high);
    ert_range pixels, channels;
    if (!share_layer(call, p.per_row, &pixels, &channels)) return;
    grid g = {0};
    for (int32_t pixel = pixels.start; pixel < pixels.stop; pixel++) {
        if (pixel == pixels.start || pixel % p.shared == 0)
            g = grid_of(&p, cursor_at(&call->operands[0], pixel / p.shared, p.spanned).at);
        ert_float *in = (ert_float *)(quantized + depth), *out = cursor_at(&call->operands[1], pixel, p.conv.channels).at;
        if (p.conv.method == ERT_TERMS_POINTWISE)
            in = cursor_at(&call->operands[0], pixel, terms).at;
        else
            gather_window(call, in, pixel, 0);
        quantize_terms(quantized, in, terms, g, p.is_litert);
        for (int32_t c = channels.start; c < channels.stop; c += LANES) {
            int32_t count = channels.stop - c;
            floats sums = to_floats(byte_dot_products(quantized, weights + (size_t)c * (size_t)depth, depth));
            sums = sums * (load_some(scales + c, count) * g.scale) + load_some(bias + c, count);
            store_some(out + c, clamp(sums, low, high), count);
        }
    }
}
