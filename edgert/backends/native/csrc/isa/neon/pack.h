/* The parts of the NEON packer that the one for dot products builds on. */
#ifndef ERT_NEON_PACK_H
#define ERT_NEON_PACK_H

#include "../../pack/packer.h"
#include "layout.h"

/* The ways of summing that neon/dense.c and neondot/dense.c describe. */
typedef enum { ERT_PAIRS, ERT_WORDS, ERT_DOTS } ert_scheme;

ert_tiling ert_neon_tiling(const ert_filter *filter, ert_scheme scheme, int32_t tile_pixels);
void ert_neon_pack_panel(const ert_filter *filter, const ert_tiling *tiling, int32_t first, int32_t count,
                         uint8_t *panel);

/* Writes the weights of `count` channels from `first` on, after the block's scales. */
typedef void ert_weights_packer(const ert_filter *filter, int32_t first, int32_t count, ert_scales *scales);

/* Returns the packed size, and packs unless `packed` is NULL. */
size_t ert_neon_pack_blocks(const ert_filter *filter, size_t block_bytes, ert_weights_packer *pack_weights,
                            uint8_t *packed);

#endif
