/* 8-bit sums in plain C, an element at a time. */
#include "../add.h"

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

const struct ert_add ert_portable_add = {add};
