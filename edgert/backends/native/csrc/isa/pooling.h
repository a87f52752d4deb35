/* The microkernels behind the 8-bit pools and MEAN. */
#ifndef ERT_POOLING_H
#define ERT_POOLING_H

#include "../core/quantized.h"
#include "target.h"

/* `channels` bytes of each of `pixels` pixels, which lie `stride` bytes apart. */
typedef struct {
    const uint8_t *data;
    int32_t pixels, channels;
    size_t stride;
    int32_t flip;
} ert_pixels;

/* The same pixels without their first channels. */
ERT_INLINE ert_pixels ert_channels_from(ert_pixels pixels, int32_t first) {
    pixels.data += first;
    pixels.channels -= first;
    return pixels;
}

struct ert_pooling {
    /* Adds each channel's int8 values to its total, which is aligned to 4. The lowering keeps totals within 32 bits. */
    void (*sum)(ert_int32 *totals, const ert_pixels *pixels);
    /* Raises each channel's stored byte in `largest` to the largest among the pixels. */
    void (*maximum)(uint8_t *largest, const ert_pixels *pixels);
};

extern const struct ert_pooling ert_portable_pooling;

#endif
