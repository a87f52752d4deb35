/* The microkernels that map bytes to bytes. `to` may be exactly `from`. */
#ifndef ERT_LOOKUP_H
#define ERT_LOOKUP_H

#include "../core/call.h"
#include "target.h"

struct ert_lookup {
    /* to[i] = table[from[i]], with a table of 256 bytes. */
    void (*lookup)(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table);
    /* to[i] = from[i] ^ 0x80, which turns int8 into uint8 and back. */
    void (*flip)(uint8_t *to, const uint8_t *from, size_t count);
};

extern const struct ert_lookup ert_portable_lookup;

#endif
