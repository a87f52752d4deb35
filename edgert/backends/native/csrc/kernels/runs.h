/* Copies short runs of bytes without calling the C library. */
#ifndef ERT_RUNS_H
#define ERT_RUNS_H

#include "../core/call.h"

enum { CHUNK = 16, LONG_RUN = 256 };

/* Two pieces of `size` cover any run from that size to twice it. */
ERT_INLINE void copy_ends(uint8_t *to, const uint8_t *from, size_t run, size_t size) {
    memcpy(to, from, size);
    memcpy(to + run - size, from + run - size, size);
}

ERT_INLINE void copy_run(uint8_t *to, const uint8_t *from, size_t run) {
    if (run >= LONG_RUN) {
        memmove(to, from, run);
    } else if (run >= CHUNK) {
        for (; run > 2 * CHUNK; run -= CHUNK) memcpy(to + run - CHUNK, from + run - CHUNK, CHUNK);
        copy_ends(to, from, run, CHUNK);
    } else if (run >= 8) {
        copy_ends(to, from, run, 8);
    } else if (run >= 4) {
        copy_ends(to, from, run, 4);
    } else if (run >= 2) {
        copy_ends(to, from, run, 2);
    } else {
        *to = *from;
    }
}

#endif
