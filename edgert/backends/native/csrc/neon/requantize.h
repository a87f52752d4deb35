/* NEON requantization of a tile. SQRDMULH is the reference's first rounding. SRSHL is its second, except that it takes
 * negative ties up, so negative values are first lowered by one. */
#ifndef ERT_NEON_REQUANTIZE_H
#define ERT_NEON_REQUANTIZE_H

#include "../quantized.h"
#include "neon.h"

typedef enum {
    ERT_CLAMPED, /* negative sums end at the lower clamp anyway, so they need no correction */
    ERT_SIGNED,  /* every shift is to the right */
    ERT_GENERAL,
    ERT_REAL, /* ert_scale_once */
} ert_method;

typedef struct {
    _Alignas(16) int32_t bias[ERT_TILE_CHANNELS];
    union {
        struct {
            int32_t mantissa[ERT_TILE_CHANNELS], shift[ERT_TILE_CHANNELS];
        };
        double real[ERT_TILE_CHANNELS];
    };
    ert_method method;
} ert_scales;

/* Fills zeroed scales for `count` channels from `first` on. */
void ert_neon_pack_scales(const ert_filter *filter, int32_t first, int32_t count, ert_scales *scales);

ERT_NEON_BEGIN

/* Divides by 2^-shift with ties away from zero. No shift is positive, and no value is INT32_MIN. */
ERT_INLINE int32x4_t ert_shift_right(int32x4_t values, int32x4_t shift) {
    return vrshlq_s32(vsraq_n_s32(values, vandq_s32(values, shift), 31), shift);
}

ERT_INLINE int16x8_t ert_narrow(int32x4_t low, int32x4_t high) { return vcombine_s16(vqmovn_s32(low), vqmovn_s32(high)); }

typedef struct {
    int16x8_t zero;
    int8x16_t low, high, flip;
} ert_clamps;

ERT_INLINE ert_clamps ert_clamps_of(const ert_quantization *q) {
    return (ert_clamps){vdupq_n_s16((int16_t)q->output_zero), vdupq_n_s8((int8_t)q->low), vdupq_n_s8((int8_t)q->high),
                        vdupq_n_s8((int8_t)q->flip)};
}

/* The stored bytes of 16 scaled values. */
ERT_INLINE uint8x16_t ert_stored(int16x8_t low, int16x8_t high, const ert_clamps *c) {
    int8x16_t bytes = vcombine_s8(vqmovn_s16(vqaddq_s16(low, c->zero)), vqmovn_s16(vqaddq_s16(high, c->zero)));
    return vreinterpretq_u8_s8(veorq_s8(vminq_s8(vmaxq_s8(bytes, c->low), c->high), c->flip));
}

/* Scales sums that hold their bias, by any method but ERT_REAL. */
ERT_INLINE void ert_scale_tile(ert_tile sums, const ert_scales *s, ert_shape k) {
    ert_method method = s->method;
    if (__builtin_expect(method == ERT_GENERAL, 0)) {
        ERT_EACH(v, k.vectors) {
            int32x4_t left = vmaxq_s32(vld1q_s32(s->shift + 4 * v), vdupq_n_s32(0));
            ERT_EACH(p, k.pixels) sums[p][v] = vshlq_s32(sums[p][v], left);
        }
    }
    ERT_EACH(v, k.vectors) {
        int32x4_t mantissa = vld1q_s32(s->mantissa + 4 * v);
        ERT_EACH(p, k.pixels) sums[p][v] = vqrdmulhq_s32(sums[p][v], mantissa);
    }
    if (__builtin_expect(method == ERT_GENERAL, 0)) {
        ERT_EACH(v, k.vectors) {
            int32x4_t right = vminq_s32(vld1q_s32(s->shift + 4 * v), vdupq_n_s32(0));
            ERT_EACH(p, k.pixels) sums[p][v] = ert_shift_right(sums[p][v], right);
        }
        return;
    }
    if (method == ERT_SIGNED) {
        ERT_EACH(v, k.vectors) ERT_EACH(p, k.pixels) sums[p][v] = vsraq_n_s32(sums[p][v], sums[p][v], 31);
    }
    ERT_EACH(v, k.vectors) {
        int32x4_t shift = vld1q_s32(s->shift + 4 * v);
        ERT_EACH(p, k.pixels) sums[p][v] = vrshlq_s32(sums[p][v], shift);
    }
}

/* Writes `count` channels of each pixel of a scaled tile. */
ERT_INLINE void ert_store_tile(ert_tile scaled, const ert_quantization *q, uint8_t *out, size_t stride, int32_t count,
                               ert_shape k) {
    const ert_clamps clamps = ert_clamps_of(q);
    uint8x16_t bytes[ERT_TILE_PIXELS];
    ERT_EACH(p, k.pixels) {
        int16x8_t low = ert_narrow(scaled[p][0], scaled[p][1]);
        bytes[p] = ert_stored(low, k.vectors == ERT_WIDE ? ert_narrow(scaled[p][2], scaled[p][3]) : low, &clamps);
    }
    if (__builtin_expect(count != 4 * k.vectors, 0)) {
        uint8_t whole[ERT_TILE_PIXELS][ERT_TILE_CHANNELS];
        ERT_EACH(p, k.pixels) vst1q_u8(whole[p], bytes[p]);
        for (int p = 0; p < k.pixels; p++) memcpy(out + p * stride, whole[p], (size_t)count);
    } else if (k.vectors == ERT_WIDE) {
        ERT_EACH(p, k.pixels) vst1q_u8(out + p * stride, bytes[p]);
    } else {
        ERT_EACH(p, k.pixels) vst1_u8(out + p * stride, vget_low_u8(bytes[p]));
    }
}

ERT_NEON_END

#endif
