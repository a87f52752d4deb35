/* Pooling in plain C. */
#include "../pooling.h"

static void sum(ert_int32 *restrict totals, const ert_pixels *pixels) {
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

const struct ert_pooling ert_portable_pooling = {sum, maximum};
