/* Sums, tables and pooling in plain C, an element at a time. */
#include "../add.h"
#include "../lookup.h"
#include "../pooling.h"

ERT_INLINE int32_t term(const ert_addend *addend, int32_t value) {
    int32_t widened = (value - addend->zero) * (1 << ERT_ADD_LEFT_SHIFT);
    return addend->sign * ert_rounding_shift(ert_high_multiply(widened, addend->mantissa), -addend->shift);
}

static void add(const ert_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out, size_t count) {
    const ert_sum s = *sum;
    int32_t flip = s.quantization.flip;
    for (size_t i = 0; i < count; i++) {
        int32_t total = term(&s.a, ert_signed(a[i], flip)) + term(&s.b, ert_signed(b[i], flip));
        out[i] = ert_finish(ert_rounding_shift(ert_high_multiply(total, s.mantissa), -s.shift), &s.quantization);
    }
}

static void lookup(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table) {
    for (size_t i = 0; i < count; i++) to[i] = table[from[i]];
}

static void flip(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = from[i] ^ 0x80;
}

static void sum(int32_t *restrict totals, const ert_pixels *pixels) {
    const ert_pixels p = *pixels;
    for (int32_t pixel = 0; pixel < p.pixels; pixel++)
        for (int32_t i = 0; i < p.channels; i++) totals[i] += ert_signed(p.data[pixel * p.stride + i], p.flip);
}

static void maximum(uint8_t *restrict largest, const ert_pixels *pixels) {
    const ert_pixels p = *pixels;
    for (int32_t pixel = 0; pixel < p.pixels; pixel++) {
        for (int32_t i = 0; i < p.channels; i++) {
            int8_t old = (int8_t)(largest[i] ^ p.flip), value = (int8_t)(p.data[pixel * p.stride + i] ^ p.flip);
            largest[i] = (uint8_t)((value > old ? value : old) ^ p.flip);
        }
    }
}

const struct ert_add ert_portable_add = {add};
const struct ert_lookup ert_portable_lookup = {lookup, flip};
const struct ert_pooling ert_portable_pooling = {sum, maximum};
