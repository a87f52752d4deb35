/* Operators that map each byte to a byte. */
#include "../isa/lookup.h"
#include "../records/tables.h"

void ert_lookup(const ert_call *call) {
    const ert_lookup_params *params = call->params;
    const uint8_t *table = call->constants[0];
    ert_range share = ert_share_of_step(call, params->per_row, 64);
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
