/* The parameters of the kernels that only move data. */
#ifndef ERT_RECORDS_MOVES_H
#define ERT_RECORDS_MOVES_H

#include <stdint.h>

typedef struct {
    int32_t extent, source, target; /* the strides are in bytes */
} ert_move_axis;

/* A box, each position of which is `run` contiguous bytes. Steps and threads divide the axis `lead`, whose first
 * position is in output row `first_row`; that is negative if the only step covers the whole box. If there is a
 * constant, it is a table that every byte passes through. */
typedef struct {
    int32_t source, target; /* the offsets of the box's first bytes */
    int32_t run, first_row, lead, axis_count;
    ert_move_axis axes[]; /* at least two */
} ert_move_params;

typedef struct {
    int32_t per_row, width; /* bytes; the width is that of the shortest pattern in the constant */
} ert_fill_params;

/* The source is [outer][extents...][slice], the indices [count][depth], and the output [outer][count][slice]. */
typedef struct {
    int32_t outer, count, depth, index_bytes, slice_bytes;
    int32_t extents[];
} ert_gather_params;

#endif
