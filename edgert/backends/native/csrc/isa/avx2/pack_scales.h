/* The packer of requantization constants, which AVX-512 builds on. */
#ifndef ERT_AVX2_PACK_SCALES_H
#define ERT_AVX2_PACK_SCALES_H

#include "../../pack/packer.h"
#include "scales.h"

/* Fills `count` of `scales` and returns the method that they share. Lane i has channel `channels[i]`, or none if that
 * is negative. Its sums lack `missing[i]`, which joins the bias; `missing` may be NULL. */
ert_method ert_avx2_pack_scales(const ert_filter *filter, const int32_t *channels, const int32_t *missing, int count,
                                ert_scales *scales);

#endif
