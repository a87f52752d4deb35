/* 8-bit SOFTMAX, from a table of exp in Q0.31 by how far an element lies below the largest. */
#include "../core/quantized.h"
#include "../records/tables.h"

enum { TOTAL_FRACTION_BITS = 19 };

/* 2^power / total in Q0.31, where 2^power is the total's leading bit, by the reference's three steps of Newton. */
static int32_t reciprocal(uint64_t total, int32_t power) {
    int32_t half = (int32_t)(power > 30 ? total >> (power - 30) : total << (30 - power));
    int32_t estimate = 1515870810 + ert_high_multiply(half, -1010580540); /* 48/17 - 32/17 * half, in Q2.29 */
    for (int step = 0; step < 3; step++)
        estimate += 4 * ert_high_multiply(estimate, (1 << 29) - ert_high_multiply(half, estimate));
    return estimate >= 1 << 30 ? INT32_MAX : 2 * estimate;
}

static void normalize(ert_softmax_params params, const uint32_t *exps, const uint8_t *in, uint8_t *out) {
    int32_t largest = INT8_MIN, flip = params.input_flip;
    for (int32_t i = 0; i < params.depth; i++) largest = ert_max(largest, ert_signed(in[i], flip));
    uint64_t total = 0;
    int32_t excess = 31 - TOTAL_FRACTION_BITS;
    for (int32_t i = 0; i < params.depth; i++)
        total += (exps[largest - ert_signed(in[i], flip)] + (1u << (excess - 1))) >> excess;
    int32_t power = 63 - __builtin_clzll(total);
    uint64_t inverse = (uint64_t)reciprocal(total, power);
    /* From a shift of 32 on, where the reference is undefined, all results are zero. Nothing is negative, so the
     * product's rounding and the shift's can be added together. */
    int32_t shift = ert_min(power + excess - 8, 32);
    uint64_t rounding = (1u << 30) + ((uint64_t)1 << (30 + shift));
    for (int32_t i = 0; i < params.depth; i++) {
        uint64_t steps = (exps[largest - ert_signed(in[i], flip)] * inverse + rounding) >> (31 + shift);
        out[i] = (uint8_t)((ert_min((int32_t)steps, UINT8_MAX) + INT8_MIN) ^ params.output_flip);
    }
}

void ert_softmax(const ert_call *call) {
    const ert_softmax_params *params = call->params;
    ert_range share = ert_share_of_step(call, params->per_row, 1);
    for (int32_t vector = share.start; vector < share.stop; vector++) {
        int32_t count = params->depth, at = vector * count;
        const uint8_t *in = ert_span(&call->operands[0], at, &count);
        normalize(*params, call->constants[0], in, ert_span(&call->operands[1], at, &count));
    }
}
