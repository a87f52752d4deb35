/* How the NEON depthwise microkernels divide the channels: into blocks of 16, then of 8, where the last block overlaps
 * the one before it if it must. A packed block is `ert_scales`, then the weights. Inputs stay as they are stored, and
 * the share of their zero point is in the bias. */
#ifndef ERT_NEON_BLOCKS_H
#define ERT_NEON_BLOCKS_H

#include "../depthwise.h"
#include "requantize.h"

enum { ERT_HALF_BLOCK = ERT_TILE_CHANNELS / 2 };

extern const struct ert_depthwise ERT_NEON(depthwise);

/* Whether the block that follows `done` channels has 16 of them. */
ERT_INLINE bool ert_is_wide(int32_t done, int32_t channels) {
    return channels >= ERT_TILE_CHANNELS && channels - done > ERT_HALF_BLOCK;
}

/* The input pixel at a column of one of the window's rows, or the padding. */
ERT_INLINE const uint8_t *ert_input_pixel(const ert_depthwise_row *job, int32_t y, int32_t column) {
    bool inside = job->rows[y] && ert_inside(&job->window->x, column);
    return inside ? job->rows[y] + column * job->channels : job->padding;
}

/* Writes the weights of `count` channels from `first` on, after the block's scales. */
typedef void ert_weights_packer(const ert_filter *filter, int32_t first, int32_t count, ert_scales *scales);

/* Returns the packed size, and packs unless `packed` is NULL. */
size_t ert_neon_pack_blocks(const ert_filter *filter, size_t block_bytes, ert_weights_packer *pack_weights,
                            uint8_t *packed);

#endif
