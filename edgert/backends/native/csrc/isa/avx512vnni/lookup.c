/* Sign flips with AVX-512, 64 bytes at a time. Tables are left to AVX2. */
#include "../lookup.h"

#if ERT_X86
#include "requantize.h"

extern const struct ert_lookup ert_avx2_lookup;

ERT_AVX512VNNI_BEGIN

/* Every int8 convolution gathers its input with this. */
static void flip(uint8_t *to, const uint8_t *from, size_t count) {
    const __m512i signs = _mm512_set1_epi8(INT8_MIN);
    size_t at = 0;
    for (; at + ERT_VECTOR_BYTES <= count; at += ERT_VECTOR_BYTES)
        _mm512_storeu_si512(to + at, _mm512_xor_si512(ert_load64(from + at), signs));
    if (at == count) return;
    __mmask64 mask = ert_first_bytes((int64_t)(count - at));
    _mm512_mask_storeu_epi8(to + at, mask, _mm512_xor_si512(_mm512_maskz_loadu_epi8(mask, from + at), signs));
}

ERT_TARGET_END

static void lookup(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table) {
    ert_avx2_lookup.lookup(to, from, count, table);
}

const struct ert_lookup ert_avx512vnni_lookup = {lookup, flip};

#endif
