/* 8-bit sums with AVX-512, 64 bytes at a time.
 *
 * A sum is first estimated in fixed point, as a linear function of its two bytes. Where the estimate is further from
 * every rounding boundary than it can be from the reference, both round alike. The few vectors with a lane in doubt go
 * to the AVX2 kernel, which follows the reference step by step.
 */
#include "../add.h"

#if ERT_X86
#include "requantize.h"

extern const struct ert_add ert_avx2_add;

/* In units of the estimate's last bit, it is off by at most 64 for each rounded slope, since a byte is within 128 of
 * the centre, and by 1 for the constant. The reference is off by at most 4 for each term, which is within 1 of its real
 * value, and by 2 for the first of its last two roundings. */
enum { MARGIN = 256, CENTRE = 128, MOST_FRACTION_BITS = 22, LOW_BITS = 7 };

/* The estimate is constant + slopes[0] * a + slopes[1] * b for bytes as uint8. It includes the output's zero point, the
 * half that rounds it and the margin. Slopes are at most 2^21 in magnitude, so it stays below 2^30 + 2^29 + 2^22. */
typedef struct {
    int32_t slopes[2], constant, fraction_bits;
} estimate;

static double real_of(int32_t mantissa, int32_t shift) { return mantissa / (double)(INT64_C(1) << (31 - shift)); }

static int32_t nearest(double value) { return (int32_t)(value < 0 ? value - 0.5 : value + 0.5); }

static estimate estimate_of(const ert_sum *sum) {
    estimate e = {.fraction_bits = ert_min(2 - sum->shift, MOST_FRACTION_BITS)};
    double one = 1 << e.fraction_bits, gain = real_of(sum->mantissa, sum->shift) * (1 << ERT_ADD_LEFT_SHIFT) * one;
    double constant = (sum->quantization.output_zero + 0.5) * one + MARGIN;
    for (int i = 0; i < 2; i++) {
        const ert_addend *term = i ? &sum->b : &sum->a;
        double slope = term->sign * real_of(term->mantissa, term->shift) * gain;
        e.slopes[i] = nearest(slope);
        constant -= slope * term->zero + (double)e.slopes[i] * CENTRE;
    }
    e.constant = nearest(constant);
    return e;
}

ERT_AVX512VNNI_BEGIN

ERT_INLINE __m512i word_pairs(int32_t first, int32_t second) {
    return _mm512_set1_epi32((int32_t)((uint16_t)first | (uint32_t)second << 16));
}

static void add(const ert_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out, size_t count) {
    const estimate e = estimate_of(sum);
    const ert_clamps512 clamps = ert_clamps512_of(&sum->quantization);
    const __m512i to_unsigned = _mm512_set1_epi8((char)(sum->quantization.flip ^ 0x80)), none = _mm512_setzero_si512();
    /* A slope is cut into two words, of which the upper meets the byte shifted left. */
    const __m512i low = word_pairs(e.slopes[0] & ((1 << LOW_BITS) - 1), e.slopes[1] & ((1 << LOW_BITS) - 1));
    const __m512i high = word_pairs(e.slopes[0] >> LOW_BITS, e.slopes[1] >> LOW_BITS);
    const __m512i constant = _mm512_set1_epi32(e.constant), shift = _mm512_set1_epi32(e.fraction_bits);
    const __m512i past_margin = _mm512_set1_epi32(((1 << e.fraction_bits) - 1) & -2 * MARGIN);
    for (size_t at = 0, doubts = 0; at < count; at += ERT_VECTOR_BYTES) {
        size_t size = count - at < ERT_VECTOR_BYTES ? count - at : ERT_VECTOR_BYTES;
        __mmask64 mask = _bzhi_u64(UINT64_MAX, (unsigned)size);
        __m512i x = _mm512_xor_si512(_mm512_maskz_loadu_epi8(mask, a + at), to_unsigned);
        __m512i y = _mm512_xor_si512(_mm512_maskz_loadu_epi8(mask, b + at), to_unsigned);
        __m512i pairs[2] = {_mm512_unpacklo_epi8(x, y), _mm512_unpackhi_epi8(x, y)}, scaled[ERT_QUAD];
        __mmask16 sure = 0xffff;
        ERT_UNROLL
        for (int v = 0; v < ERT_QUAD; v++) {
            __m512i words = v % 2 ? _mm512_unpackhi_epi8(pairs[v / 2], none) : _mm512_unpacklo_epi8(pairs[v / 2], none);
            __m512i total = _mm512_dpwssd_epi32(constant, words, low);
            total = _mm512_dpwssd_epi32(total, _mm512_slli_epi16(words, LOW_BITS), high);
            sure = _mm512_mask_test_epi32_mask(sure, total, past_margin);
            scaled[v] = _mm512_srav_epi32(total, shift);
        }
        if (__builtin_expect(sure == 0xffff, 1)) {
            _mm512_mask_storeu_epi8(out + at, mask, ert_narrow(scaled, &clamps));
            continue;
        }
        /* Scales in a simple ratio make ties everywhere, and then estimating is a waste. */
        bool gives_up = ++doubts > 2 + at / (4 * ERT_VECTOR_BYTES);
        ert_avx2_add.add(sum, a + at, b + at, out + at, gives_up ? count - at : size);
        if (gives_up) return;
    }
}

ERT_TARGET_END

const struct ert_add ert_avx512vnni_add = {add};

#endif
