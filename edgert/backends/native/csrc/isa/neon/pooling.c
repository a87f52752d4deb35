/* Pooling for NEON, 16 bytes at a time. What is left over goes to the portable kernel. */
#include "../pooling.h"

#if ERT_ARM64 || ERT_ARM32
#include "neon.h"

ERT_NEON_BEGIN

static void sum(ert_int32 *totals, const ert_pixels *pixels) {
    enum { MOST_IN_16_BITS = 256 };
    const ert_pixels p = *pixels;
    const int8x16_t flips = vdupq_n_s8((int8_t)p.flip);
    int32_t first = 0;
    for (; first + 16 <= p.channels; first += 16) {
        for (int32_t pixel = 0; pixel < p.pixels;) {
            int16x8_t partial[2] = {vdupq_n_s16(0), vdupq_n_s16(0)};
            for (int32_t stop = ert_min(pixel + MOST_IN_16_BITS, p.pixels); pixel < stop; pixel++) {
                int8x16_t values = ert_load_signed(p.data + pixel * p.stride + first, flips);
                partial[0] = vaddw_s8(partial[0], vget_low_s8(values));
                partial[1] = vaddw_s8(partial[1], vget_high_s8(values));
            }
            ERT_EACH(i, 4) {
                ert_int32 *to = totals + first + 4 * i;
                int16x4_t part = i % 2 ? vget_high_s16(partial[i / 2]) : vget_low_s16(partial[i / 2]);
                vst1q_s32(to, vaddw_s16(vld1q_s32(to), part));
            }
        }
    }
    const ert_pixels rest = ert_channels_from(p, first);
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
        int8x16_t best = ert_load_signed(largest + first, flips);
        for (int32_t pixel = 0; pixel < p.pixels; pixel++)
            best = vmaxq_s8(best, ert_load_signed(p.data + pixel * p.stride + first, flips));
        vst1q_s8((int8_t *)largest + first, veorq_s8(best, flips));
    }
}

ERT_NEON_END

const struct ert_pooling ERT_NEON(pooling) = {sum, maximum};

#endif
