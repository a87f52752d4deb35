/* NEON requantization of a tile. SQRDMULH is the reference's first rounding. For the second, SQSHL leaves twice the
 * quotient, rounded down and saturated, in each lane's high half, and SQRSHRN halves that. This takes negative ties up,
 * so negative values are first lowered by one. */
#ifndef ERT_NEON_REQUANTIZE_H
#define ERT_NEON_REQUANTIZE_H

#include "neon.h"

/* The case of a layer that ends in a ReLU, which needs no branch. Its zero point can only be the least value. */
ERT_INLINE bool ert_is_usual(const ert_scales *s) {
    return s->method == ERT_CLAMPED && s->clamps.low == INT8_MIN && s->clamps.high == INT8_MAX;
}

ERT_NEON_BEGIN

/* Divides by 2^-shift with ties away from zero. No shift is positive, and no value is INT32_MIN. */
ERT_INLINE int32x4_t ert_shift_right(int32x4_t values, int32x4_t shift) {
    return vrshlq_s32(vsraq_n_s32(values, vandq_s32(values, shift), 31), shift);
}

ERT_INLINE int16x8_t ert_high_halves(int32x4_t a, int32x4_t b) {
    int16x8_t words;
    ERT_ASM("uzp2 %0.8h, %1.8h, %2.8h", "vshrn.i32 %e0, %q1, #16\n\tvshrn.i32 %f0, %q2, #16",
            "=&w"(words) : "w"(a), "w"(b));
    return words;
}

/* Halves, rounds and saturates into the low (0) or the high (1) half of `to`. */
ERT_INLINE void ert_narrow_words(int8x16_t *to, int16x8_t words, int half) {
    if (half)
        ERT_ASM("sqrshrn2 %0.16b, %1.8h, #1", "vqrshrn.s16 %f0, %q1, #1", "+&w"(*to) : "w"(words));
    else
        ERT_ASM("sqrshrn %0.8b, %1.8h, #1", "vqrshrn.s16 %e0, %q1, #1", "=w"(*to) : "w"(words));
}

ERT_INLINE int32x4_t ert_multiply_high(int32x4_t a, int32x4_t b) {
    ERT_ASM("sqrdmulh %0.4s, %1.4s, %2.4s", "vqrdmulh.s32 %q0, %q1, %q2", "=w"(a) : "w"(a), "w"(b));
    return a;
}

/* Sets each vector of a tile to `value`, a channel's vectors together. */
#define ERT_UPDATE(tile, k, value) ERT_EACH(v, k.vectors) ERT_EACH(p, k.pixels) ERT_IN_ORDER(tile[p][v], value)

/* Scales sums that hold their bias, by any method but ERT_REAL. */
ERT_INLINE void ert_scale_tile(ert_tile sums, const ert_scales *s, ert_shape k) {
    const int32x4_t *mantissa = (const int32x4_t *)s->mantissa, *shift = (const int32x4_t *)s->shift;
    if (!k.is_usual && __builtin_expect(s->method == ERT_GENERAL, 0)) {
        const int32x4_t none = vdupq_n_s32(0);
        ERT_UPDATE(sums, k, vqrdmulhq_s32(vshlq_s32(sums[p][v], vmaxq_s32(shift[v], none)), mantissa[v]));
        ERT_UPDATE(sums, k, ert_shift_right(sums[p][v], vminq_s32(shift[v], none)));
        ERT_UPDATE(sums, k, vqshlq_n_s32(sums[p][v], ERT_SCALED_SHIFT));
        return;
    }
    int32x4_t factors[ERT_WIDE];
    ERT_EACH(v, k.vectors) ERT_IN_ORDER(factors[v], mantissa[v]);
    ERT_EACH(v, k.vectors) ERT_EACH(p, k.pixels) sums[p][v] = ert_multiply_high(sums[p][v], factors[v]);
    ERT_EACH(v, k.vectors) ERT_IN_ORDER(factors[v], shift[v]);
    if (!k.is_usual && __builtin_expect(s->method == ERT_SIGNED, 0))
        ERT_UPDATE(sums, k, vsraq_n_s32(sums[p][v], sums[p][v], 31));
    ERT_UPDATE(sums, k, vqshlq_s32(sums[p][v], factors[v]));
}

/* Takes each pixel of a scaled tile to its output bytes. A usual tile must be of int8, and needs no clamps. */
ERT_INLINE void ert_finish_tile(ert_tile scaled, const ert_clamps *c, int8x16_t *bytes, ert_shape k) {
    const int halves = k.vectors / 2;
    int16x8_t words[ERT_TILE_PIXELS][2], zero = vdupq_n_s16(2 * INT8_MIN);
    const bool is_plain = k.is_usual || c->is_plain;
    if (!k.is_usual) {
        ERT_ASM("ld1r {%0.8h}, [%1]", "vld1.16 {%e0[], %f0[]}, [%1]",
                "=w"(zero) : "r"(&c->twice_zero), "m"(c->twice_zero));
    }
    ERT_EACH(h, halves) ERT_EACH(p, k.pixels) words[p][h] = ert_high_halves(scaled[p][2 * h], scaled[p][2 * h + 1]);
    ERT_EACH(h, halves) ERT_EACH(p, k.pixels) ERT_IN_ORDER(words[p][h], vqaddq_s16(words[p][h], zero));
    ERT_EACH(h, halves) ERT_EACH(p, k.pixels) ert_narrow_words(&bytes[p], words[p][h], h);
    if (__builtin_expect(!is_plain, 0)) {
        const int8x16_t low = vld1q_dup_s8(&c->low), high = vld1q_dup_s8(&c->high), flip = vld1q_dup_s8(&c->flip);
        ERT_EACH(p, k.pixels) ERT_IN_ORDER(bytes[p], vmaxq_s8(bytes[p], low));
        ERT_EACH(p, k.pixels) ERT_IN_ORDER(bytes[p], vminq_s8(bytes[p], high));
        ERT_EACH(p, k.pixels) ERT_IN_ORDER(bytes[p], veorq_s8(bytes[p], flip));
    }
}

/* Likewise for a usual tile of uint8, whose zero point is 0. */
ERT_INLINE void ert_finish_unsigned_tile(ert_tile scaled, int8x16_t *bytes, ert_shape k) {
    int16x8_t words[ERT_TILE_PIXELS][2];
    ERT_EACH(h, 2) ERT_EACH(p, k.pixels) words[p][h] = ert_high_halves(scaled[p][2 * h], scaled[p][2 * h + 1]);
    ERT_EACH(p, k.pixels) {
        ERT_ASM("sqrshrun %0.8b, %1.8h, #1", "vqrshrun.s16 %e0, %q1, #1", "=w"(bytes[p]) : "w"(words[p][0]));
    }
    ERT_EACH(p, k.pixels) {
        ERT_ASM("sqrshrun2 %0.16b, %1.8h, #1", "vqrshrun.s16 %f0, %q1, #1", "+&w"(bytes[p]) : "w"(words[p][1]));
    }
}

/* Writes `count` channels of each pixel of a scaled tile. */
ERT_INLINE void ert_store_tile(ert_tile scaled, const ert_clamps *c, uint8_t *out, size_t stride, int32_t count,
                               ert_shape k) {
    int8x16_t bytes[ERT_TILE_PIXELS];
    ert_finish_tile(scaled, c, bytes, k);
    if (__builtin_expect(count != 4 * k.vectors, 0)) {
        int8_t whole[ERT_TILE_PIXELS][ERT_TILE_CHANNELS];
        ERT_EACH(p, k.pixels) vst1q_s8(whole[p], bytes[p]);
        for (int p = 0; p < k.pixels; p++) memcpy(out + p * stride, whole[p], (size_t)count);
    } else if (k.vectors == ERT_WIDE) {
        ERT_EACH(p, k.pixels) vst1q_s8((int8_t *)out + p * stride, bytes[p]);
    } else {
        ERT_EACH(p, k.pixels) vst1_s8((int8_t *)out + p * stride, vget_low_s8(bytes[p]));
    }
}

ERT_NEON_END

#endif
