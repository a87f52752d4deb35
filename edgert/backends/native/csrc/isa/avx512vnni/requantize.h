/* AVX-512 requantization of sixteen 32-bit sums at a time, by the methods that avx2/requantize.h derives.
 *
 * Two things differ: a sum starts from `bias` and so already holds it, and no lanes are swapped.
 */
#ifndef ERT_AVX512VNNI_REQUANTIZE_H
#define ERT_AVX512VNNI_REQUANTIZE_H

#include "../avx2/requantize.h"
#include "layout.h"

/* Instrumenting every unrolled tile takes gcc minutes, and one copy of each function has the same accesses. */
#if defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
#undef ERT_INLINE
#undef ERT_UNROLL
#define ERT_INLINE static __attribute__((noipa, unused))
#define ERT_UNROLL
#endif

#define ERT_AVX512VNNI_BEGIN ERT_TARGET_BEGIN("avx2,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")

ERT_AVX512VNNI_BEGIN

/* Sums have this type and not __m512i, whose 64-bit lanes make gcc copy them in every iteration. */
typedef int32_t ert_sums512 __attribute__((vector_size(64)));

typedef struct {
    __m512i low, high, flip;
    int32_t zero;
    bool is_plain; /* saturating to int8 is all that is left to do */
} ert_clamps512;

ERT_INLINE ert_clamps512 ert_clamps512_of(const ert_quantization *q) {
    return (ert_clamps512){
        .low = _mm512_set1_epi8((char)q->low),
        .high = _mm512_set1_epi8((char)q->high),
        .flip = _mm512_set1_epi8((char)q->flip),
        .zero = q->output_zero,
        .is_plain = q->low == INT8_MIN && q->high == INT8_MAX && !q->flip,
    };
}

ERT_INLINE __m512i ert_load64(const void *from) { return _mm512_loadu_si512(from); }

/* Selects the first `count` bytes of a vector, which may be any number. */
ERT_INLINE uint64_t ert_first_bytes(int64_t count) {
    return count >= ERT_VECTOR_BYTES ? UINT64_MAX : (UINT64_C(1) << (count > 0 ? count : 0)) - 1;
}

/* Adds four products of an unsigned and a signed byte to each lane. It wraps, and never saturates. */
ERT_INLINE ert_sums512 ert_dot(ert_sums512 sums, __m512i inputs, __m512i weights) {
    return (ert_sums512)_mm512_dpbusd_epi32((__m512i)sums, inputs, weights);
}

ERT_INLINE __m512i ert_odd_lanes512(__m512i values) { return _mm512_shuffle_epi32(values, _MM_PERM_DDBB); }

ERT_INLINE __m512i ert_high_words512(__m512i even, __m512i odd) {
    return _mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
}

ERT_INLINE __m512i ert_scale_fused512(__m512i sums, const ert_scales512 *s, bool is_signed) {
    __m512i halves[2] = {sums, ert_odd_lanes512(sums)};
    ERT_UNROLL
    for (int i = 0; i < 2; i++) {
        __m512i correction = _mm512_and_si512(halves[i], _mm512_set1_epi64(0x80000000));
        __m512i product = _mm512_mul_epi32(halves[i], ert_load64(s->mantissa[i]));
        halves[i] = _mm512_add_epi64(product, ert_load64(s->constant[i]));
        if (is_signed) halves[i] = _mm512_sub_epi64(halves[i], correction);
    }
    return _mm512_srav_epi32(ert_high_words512(halves[0], halves[1]), ert_load64(s->shift));
}

ERT_INLINE __m512i ert_scale_general512(__m512i sums, const ert_scales512 *s, int32_t zero) {
    sums = _mm512_sllv_epi32(sums, ert_load64(s->left_shift));
    __m512i halves[2] = {sums, ert_odd_lanes512(sums)};
    ERT_UNROLL
    for (int i = 0; i < 2; i++) {
        __m512i wide = _mm512_mul_epi32(halves[i], ert_load64(s->mantissa[i]));
        halves[i] = _mm512_slli_epi64(_mm512_add_epi64(wide, _mm512_set1_epi64(1 << 30)), 1);
    }
    __m512i product = ert_high_words512(halves[0], halves[1]), shift = ert_load64(s->shift);
    /* Rounds the magnitude, which has room for the half as an unsigned number. */
    __m512i half = _mm512_srli_epi32(_mm512_sllv_epi32(_mm512_set1_epi32(1), shift), 1);
    __m512i magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(product), half), shift);
    magnitude = _mm512_min_epu32(magnitude, _mm512_set1_epi32(INT16_MAX));
    __m512i zeros = _mm512_set1_epi32(zero);
    return _mm512_mask_sub_epi32(_mm512_add_epi32(zeros, magnitude), _mm512_movepi32_mask(product), zeros, magnitude);
}

/* For any method but ERT_REAL. */
ERT_INLINE __m512i ert_scale512(ert_sums512 sums, const ert_scales512 *s, ert_method method, int32_t zero) {
    if (method == ERT_GENERAL) return ert_scale_general512((__m512i)sums, s, zero);
    return ert_scale_fused512((__m512i)sums, s, method == ERT_SIGNED);
}

/* The stored bytes of four vectors. Each quarter of the result has that quarter of each vector in turn. */
ERT_INLINE __m512i ert_narrow(const __m512i scaled[ERT_QUAD], const ert_clamps512 *c) {
    __m512i words[2] = {_mm512_packs_epi32(scaled[0], scaled[1]), _mm512_packs_epi32(scaled[2], scaled[3])};
    __m512i bytes = _mm512_packs_epi16(words[0], words[1]);
    if (c->is_plain) return bytes;
    return _mm512_xor_si512(_mm512_min_epi8(_mm512_max_epi8(bytes, c->low), c->high), c->flip);
}

ERT_TARGET_END

#endif
