/* What the depthwise microkernels with dot products and their packer both know of packed weights. */
#ifndef ERT_NEONDOT_LAYOUT_H
#define ERT_NEONDOT_LAYOUT_H

#include "../neon/layout.h"

/* The rows that one dot product takes, and the side of the largest window. */
enum { GROUP = 4, LARGEST = 5 };

ERT_INLINE bool suits(const ert_window *w, const ert_quantization *q) {
    bool is_square = w->x.kernel == w->y.kernel && (w->x.kernel == 3 || w->x.kernel == LARGEST);
    return is_square && w->x.stride <= 2 && w->x.dilation == 1 && (q->flip || !q->weight_zero);
}

ERT_INLINE size_t half_bytes(int size) { return (size_t)ert_round_up(size, GROUP) * size * ERT_HALF_BLOCK; }
ERT_INLINE size_t block_bytes(int size) { return sizeof(ert_scales) + 2 * half_bytes(size); }

#endif
