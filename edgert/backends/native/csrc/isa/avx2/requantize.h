/* AVX2 requantization of eight 32-bit sums at a time.
 *
 * For a right shift s >= 1 and a sum t >= 0, the reference's two roundings are exactly one:
 *     (t * mantissa + 2^30 + 2^(30 + s)) >> (31 + s)
 * and for t < 0 they are the same with 2^31 less inside. The bias and the output's zero point join the constant, so
 * the result is the high word of one 64-bit multiply-add, shifted by s - 1.
 *
 * Collecting the high words swaps lanes 1 and 2 of each four. Every method here leaves its result so.
 */
#ifndef ERT_AVX2_REQUANTIZE_H
#define ERT_AVX2_REQUANTIZE_H

#include <immintrin.h>

#include "../../core/quantized.h"
#include "../target.h"
#include "scales.h"

ERT_TARGET_BEGIN("avx2")

/* Sums have this type and not __m256i, whose 64-bit lanes make gcc copy them in every iteration. */
typedef uint32_t ert_sums __attribute__((vector_size(32)));

typedef struct {
    __m256i low, high, flip;
    int32_t zero;
    bool is_plain; /* saturating to int8 is all that is left to do */
} ert_clamps;

ERT_INLINE __m256i ert_load(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
ERT_INLINE __m128i ert_load16(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
ERT_INLINE __m128i ert_load8(const void *from) { return _mm_loadl_epi64((const __m128i *)from); }

ERT_INLINE ert_clamps ert_clamps_of(const ert_quantization *q) {
    return (ert_clamps){_mm256_set1_epi8((char)q->low), _mm256_set1_epi8((char)q->high), _mm256_set1_epi8((char)q->flip),
                        q->output_zero, q->low == INT8_MIN && q->high == INT8_MAX && !q->flip};
}

ERT_INLINE __m256i ert_odd_lanes(__m256i values) { return _mm256_shuffle_epi32(values, _MM_SHUFFLE(3, 3, 1, 1)); }

ERT_INLINE __m256i ert_high_words(__m256i even, __m256i odd) {
    __m256 words = _mm256_shuffle_ps(_mm256_castsi256_ps(even), _mm256_castsi256_ps(odd), _MM_SHUFFLE(3, 1, 3, 1));
    return _mm256_castps_si256(words);
}

/* The even and the odd lanes' products with their mantissas. */
ERT_INLINE void ert_products(__m256i sums, const ert_scales *s, __m256i *even, __m256i *odd) {
    *even = _mm256_mul_epi32(sums, ert_load(s->mantissa[0]));
    *odd = _mm256_mul_epi32(ert_odd_lanes(sums), ert_load(s->mantissa[1]));
}

ERT_INLINE __m256i ert_scale_fused(__m256i sums, const ert_scales *s, bool is_signed) {
    __m256i even, odd;
    if (is_signed) sums = _mm256_add_epi32(sums, ert_load(s->bias));
    ert_products(sums, s, &even, &odd);
    if (is_signed) {
        __m256i sign = _mm256_set1_epi64x(0x80000000);
        even = _mm256_sub_epi64(even, _mm256_and_si256(sums, sign));
        odd = _mm256_sub_epi64(odd, _mm256_and_si256(ert_odd_lanes(sums), sign));
    }
    even = _mm256_add_epi64(even, ert_load(s->constant[0]));
    odd = _mm256_add_epi64(odd, ert_load(s->constant[1]));
    return _mm256_srav_epi32(ert_high_words(even, odd), ert_load(s->shift));
}

ERT_INLINE __m256i ert_scale_general(__m256i sums, const ert_scales *s, int32_t zero) {
    __m256i even, odd, half = _mm256_set1_epi64x(1 << 30), one = _mm256_set1_epi32(1), shift = ert_load(s->shift);
    sums = _mm256_sllv_epi32(_mm256_add_epi32(sums, ert_load(s->bias)), ert_load(s->left_shift));
    ert_products(sums, s, &even, &odd);
    even = _mm256_slli_epi64(_mm256_add_epi64(even, half), 1);
    odd = _mm256_slli_epi64(_mm256_add_epi64(odd, half), 1);
    __m256i product = ert_high_words(even, odd);
    /* Rounds the magnitude, which has room for the half as an unsigned number. */
    __m256i rounding = _mm256_srli_epi32(_mm256_sllv_epi32(one, shift), 1);
    __m256i magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(product), rounding), shift);
    magnitude = _mm256_min_epu32(magnitude, _mm256_set1_epi32(INT16_MAX));
    return _mm256_add_epi32(_mm256_sign_epi32(magnitude, product), _mm256_set1_epi32(zero));
}

/* Saturated int8 values as they are stored. */
ERT_INLINE __m256i ert_stored(__m256i bytes, const ert_clamps *c) {
    if (c->is_plain) return bytes;
    return _mm256_xor_si256(_mm256_min_epi8(_mm256_max_epi8(bytes, c->low), c->high), c->flip);
}

/* The 16 words of one vector as stored bytes, with the swap of lanes undone. */
ERT_INLINE __m128i ert_stored_in_order(__m256i words, const ert_clamps *c) {
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    bytes = _mm_shuffle_epi8(bytes, _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    return _mm256_castsi256_si128(ert_stored(_mm256_castsi128_si256(bytes), c));
}

ERT_TARGET_END

#endif
