/* Sums, tables and pooling for NEON, 16 bytes at a time. What is left over goes to the portable kernels. */
#include "../add.h"
#include "../lookup.h"
#include "../pooling.h"

#if ERT_ARM64 || ERT_ARM32
#include "requantize.h"

ERT_NEON_BEGIN

ERT_INLINE int8x16_t load_signed(const uint8_t *from, int8x16_t flip) {
    return veorq_s8(vld1q_s8((const int8_t *)from), flip);
}

/* The terms of 16 values. A difference has 9 bits, so 4 of the 20 bits of shift fit before it is widened. */
ERT_INLINE void terms_of(const ert_addend *addend, int8x16_t values, int32x4_t terms[4]) {
    const int8x8_t zero = vdup_n_s8((int8_t)addend->zero);
    const int16x8_t differences[2] = {vsubl_s8(vget_low_s8(values), zero), vsubl_s8(vget_high_s8(values), zero)};
    /* The operand with the larger scale is multiplied by exactly one half. */
    bool is_half = addend->mantissa == 1 << 30 && !addend->shift;
    ERT_EACH(i, 2) {
        int16x8_t shifted = vshlq_s16(differences[i], vdupq_n_s16(ERT_ADD_LEFT_SHIFT - 16 - is_half));
        terms[2 * i] = vshll_n_s16(vget_low_s16(shifted), 16);
        terms[2 * i + 1] = vshll_n_s16(vget_high_s16(shifted), 16);
    }
    if (!is_half) {
        const int32x4_t shift = vdupq_n_s32(addend->shift);
        ERT_EACH(i, 4) terms[i] = ert_shift_right(vqrdmulhq_n_s32(terms[i], addend->mantissa), shift);
    }
    if (addend->sign < 0) {
        ERT_EACH(i, 4) terms[i] = vnegq_s32(terms[i]);
    }
}

static void add(const ert_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out, size_t count) {
    const ert_sum s = *sum;
    const ert_clamps clamps = ert_clamps_of(&s.quantization);
    const int8x16_t flips = vdupq_n_s8(clamps.flip);
    for (; count >= 16; count -= 16, a += 16, b += 16, out += 16) {
        ert_tile sums;
        int32x4_t *totals = sums[0], others[4];
        terms_of(&s.a, load_signed(a, flips), totals);
        terms_of(&s.b, load_signed(b, flips), others);
        ERT_EACH(i, 4) {
            int32x4_t product = vqrdmulhq_n_s32(vaddq_s32(totals[i], others[i]), s.mantissa);
            totals[i] = vqshlq_s32(vsraq_n_s32(product, product, 31), vdupq_n_s32(s.shift + ERT_SCALED_SHIFT));
        }
        ert_store_tile(sums, &clamps, out, 0, 16, (ert_shape){1, ERT_WIDE, false});
    }
    if (count) ert_portable_add.add(sum, a, b, out, count);
}

/* On 32-bit Arm the table would fill every register, so there it is all left over. */
static void lookup(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table) {
#if ERT_ARM64
    const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    const uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    for (; count >= 16; count -= 16, from += 16, to += 16) {
        uint8x16_t index = vld1q_u8(from);
        uint8x16_t low = vorrq_u8(vqtbl4q_u8(first, index), vqtbl4q_u8(second, veorq_u8(index, vdupq_n_u8(64))));
        uint8x16_t high = vorrq_u8(vqtbl4q_u8(third, veorq_u8(index, vdupq_n_u8(128))),
                                   vqtbl4q_u8(fourth, veorq_u8(index, vdupq_n_u8(192))));
        vst1q_u8(to, vorrq_u8(low, high));
    }
#endif
    ert_portable_lookup.lookup(to, from, count, table);
}

static void flip(uint8_t *to, const uint8_t *from, size_t count) {
    for (; count >= 16; count -= 16, from += 16, to += 16) vst1q_u8(to, veorq_u8(vld1q_u8(from), vdupq_n_u8(0x80)));
    if (count) ert_portable_lookup.flip(to, from, count);
}

ERT_INLINE ert_pixels channels_from(ert_pixels pixels, int32_t first) {
    pixels.data += first;
    pixels.channels -= first;
    return pixels;
}

static void sum(int32_t *totals, const ert_pixels *pixels) {
    enum { MOST_IN_16_BITS = 256 };
    const ert_pixels p = *pixels;
    const int8x16_t flips = vdupq_n_s8((int8_t)p.flip);
    int32_t first = 0;
    for (; first + 16 <= p.channels; first += 16) {
        for (int32_t pixel = 0; pixel < p.pixels;) {
            int16x8_t partial[2] = {vdupq_n_s16(0), vdupq_n_s16(0)};
            for (int32_t stop = ert_min(pixel + MOST_IN_16_BITS, p.pixels); pixel < stop; pixel++) {
                int8x16_t values = load_signed(p.data + pixel * p.stride + first, flips);
                partial[0] = vaddw_s8(partial[0], vget_low_s8(values));
                partial[1] = vaddw_s8(partial[1], vget_high_s8(values));
            }
            ERT_EACH(i, 4) {
                int32_t *to = totals + first + 4 * i;
                int16x4_t part = i % 2 ? vget_high_s16(partial[i / 2]) : vget_low_s16(partial[i / 2]);
                vst1q_s32(to, vaddw_s16(vld1q_s32(to), part));
            }
        }
    }
    const ert_pixels rest = channels_from(p, first);
    if (rest.channels) ert_portable_pooling.sum(totals + first, &rest);
}

static void maximum(uint8_t *largest, const ert_pixels *pixels) {
    const ert_pixels p = *pixels;
    if (p.channels < 16) {
        ert_portable_pooling.maximum(largest, pixels);
        return;
    }
    const int8x16_t flips = vdupq_n_s8((int8_t)p.flip);
    for (int32_t done = 0; done < p.channels; done += 16) {
        int32_t first = ert_min(done, p.channels - 16); /* taking a maximum twice does no harm */
        int8x16_t best = load_signed(largest + first, flips);
        for (int32_t pixel = 0; pixel < p.pixels; pixel++)
            best = vmaxq_s8(best, load_signed(p.data + pixel * p.stride + first, flips));
        vst1q_s8((int8_t *)largest + first, veorq_s8(best, flips));
    }
}

ERT_NEON_END

const struct ert_add ERT_NEON(add) = {add};
const struct ert_lookup ERT_NEON(lookup) = {lookup, flip};
const struct ert_pooling ERT_NEON(pooling) = {sum, maximum};

#endif
