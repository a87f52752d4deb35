/* The vector operators for the compiler's baseline, which on aarch64 includes NEON. */
#include "../quantized.h"
#include "../vectors.h"
#include "../window.h"

#if ERT_ARM64
#include <arm_neon.h>
#define SIMD_NEON 1
#endif

#include "all.h"

const struct ert_vectors ert_portable_vectors = VECTOR_TABLE;
