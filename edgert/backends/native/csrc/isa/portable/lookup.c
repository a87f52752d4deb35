/* Tables and sign flips in plain C. */
#include "../lookup.h"

static void lookup(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table) {
    for (size_t i = 0; i < count; i++) to[i] = table[from[i]];
}

static void flip(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = from[i] ^ 0x80;
}

const struct ert_lookup ert_portable_lookup = {lookup, flip};
