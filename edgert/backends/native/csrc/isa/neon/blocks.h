/* How the NEON depthwise microkernels divide the channels: into blocks of 16, then of 8, where the last block overlaps
 * the one before it if it must. A packed block is `ert_scales`, then the weights. Inputs stay as they are stored, and
 * the share of their zero point is in the bias. */
#ifndef ERT_NEON_BLOCKS_H
#define ERT_NEON_BLOCKS_H

#include "../depthwise.h"
#include "requantize.h"

extern const struct ert_depthwise ERT_NEON(depthwise);

/* The input pixel at a column of one of the window's rows, or the padding. */
ERT_INLINE const uint8_t *ert_input_pixel(const ert_depthwise_row *job, int32_t y, int32_t column) {
    bool inside = job->rows[y] && ert_inside(&job->window->x, column);
    return inside ? job->rows[y] + column * job->channels : job->padding;
}

#endif
