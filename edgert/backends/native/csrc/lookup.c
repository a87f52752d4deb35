/* Operators that map each byte to a byte. Their one parameter is the elements in a row. */
#include "lookup.h"

static void map(const ert_call *call, const uint8_t *table) {
    ert_range share = ert_share_of_step(call, *(const int32_t *)call->params, 64);
    for (int32_t at = share.start, count; at < share.stop; at += count) {
        count = share.stop - at;
        const uint8_t *from = ert_span(&call->operands[0], at, &count);
        uint8_t *to = ert_span(&call->operands[1], at, &count);
        if (table)
            call->isa->lookup->lookup(to, from, (size_t)count, table);
        else
            call->isa->lookup->flip(to, from, (size_t)count);
    }
}

static void lookup(const ert_call *call) { map(call, call->constants[0]); }
static void flip(const ert_call *call) { map(call, NULL); }

const ert_kernel ert_lookup_kernel = {lookup, NULL};
const ert_kernel ert_flip_kernel = {flip, NULL};
