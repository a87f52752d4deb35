/* The vector kernels for the compiler's baseline, which on aarch64 includes NEON. */
#include "../../core/quantized.h"
#include "../../core/window.h"
#include "../../kernels/vector/names.h"
#include "../target.h"

#if ERT_ARM64
#include <arm_neon.h>
#define SIMD_NEON 1
#endif

#include "../../kernels/vector/all.h"

const struct ert_vectors ert_portable_vectors = ERT_ALL_VECTORS;
