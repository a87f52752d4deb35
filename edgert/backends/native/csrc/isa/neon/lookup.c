/* Tables and sign flips for NEON, 16 bytes at a time. What is left over goes to the portable kernel. */
#include "../lookup.h"

#if ERT_ARM64 || ERT_ARM32
#include "neon.h"

ERT_NEON_BEGIN

/* On 32-bit Arm the table would fill every register, so there it is all left over. */
static void lookup(uint8_t *to, const uint8_t *from, size_t count, const uint8_t *table) {
#if ERT_ARM64
    const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    const uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    for (; count >= 16; count -= 16, from += 16, to += 16) {
        uint8x16_t index = vld1q_u8(from);
        uint8x16_t low = vorrq_u8(vqtbl4q_u8(first, index), vqtbl4q_u8(second, veorq_u8(index, vdupq_n_u8(64))));
        uint8x16_t high = vorrq_u8(vqtbl4q_u8(third, veorq_u8(index, vdupq_n_u8(128))),
                                   vqtbl4q_u8(fourth, veorq_u8(index, vdupq_n_u8(192))));
        vst1q_u8(to, vorrq_u8(low, high));
    }
#endif
    ert_portable_lookup.lookup(to, from, count, table);
}

static void flip(uint8_t *to, const uint8_t *from, size_t count) {
    for (; count >= 16; count -= 16, from += 16, to += 16) vst1q_u8(to, veorq_u8(vld1q_u8(from), vdupq_n_u8(0x80)));
    if (count) ert_portable_lookup.flip(to, from, count);
}

ERT_NEON_END

const struct ert_lookup ERT_NEON(lookup) = {lookup, flip};

#endif
