/* What every instruction set's dense packer needs. */
#include "packer.h"

/* With a constant `unit`, each copy is one load and one store. */
ERT_INLINE void scatter(uint8_t *to, const uint8_t *from, int32_t depth, size_t unit, size_t stride) {
    size_t k = 0;
    for (; k + unit <= (size_t)depth; k += unit, to += stride) memcpy(to, from + k, unit);
    for (; k < (size_t)depth; k++) *to++ = from[k];
}

uint8_t *ert_interleave(const ert_filter *filter, int32_t first, int32_t count, int32_t lanes, const uint8_t *order,
                        int32_t unit, uint8_t *out) {
    int32_t depth = filter->depth;
    uint8_t flip = (uint8_t)filter->quantization.flip;
    size_t stride = (size_t)lanes * unit, segment_bytes = (size_t)ert_round_up(depth, unit) * lanes;
    size_t size = filter->segments * segment_bytes;
    memset(out, filter->quantization.weight_zero ^ flip, size);
    for (int32_t lane = 0; lane < lanes; lane++) {
        int32_t channel = order ? order[lane] : lane;
        for (int32_t segment = 0; channel < count && segment < filter->segments; segment++) {
            const uint8_t *from = filter->weights + ((size_t)(first + channel) * filter->segments + segment) * depth;
            uint8_t *to = out + segment * segment_bytes + lane * unit;
            switch (unit) {
            case 1: scatter(to, from, depth, 1, stride); break;
            case 2: scatter(to, from, depth, 2, stride); break;
            case 4: scatter(to, from, depth, 4, stride); break;
            case 8: scatter(to, from, depth, 8, stride); break;
            default: scatter(to, from, depth, (size_t)unit, stride);
            }
        }
    }
    if (flip)
        for (size_t i = 0; i < size; i++) out[i] ^= flip;
    return out + size;
}

int32_t ert_weight_sum(const ert_filter *filter, int32_t channel) {
    int32_t count = filter->segments * filter->depth, sum = 0;
    const uint8_t *weights = filter->weights + (size_t)channel * count;
    for (int32_t k = 0; k < count; k++) sum += ert_signed(weights[k], filter->quantization.flip);
    return sum - count * filter->quantization.weight_zero;
}
