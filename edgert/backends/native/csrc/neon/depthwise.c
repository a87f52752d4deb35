/* The depthwise microkernels for NEON, for 8 channels or more and any window of up to MOST_TAPS taps.
 *
 * Tile: ERT_TILE_PIXELS pixels by a block of 16 or 8 channels; the last block overlaps the one before it where it must.
 * A table gives the input pixel under each tap, which takes care of strides, dilation and padding.
 * Packed: for each block `ert_scales`, then the weights as stored, as [tap][16]. Inputs stay as they are stored too, and
 * the share of their zero point is in the bias.
 * int8 sums the products of two taps in 16 bits, which overflows only if both weights are -128; such a filter is left
 * to the portable kernel. uint8 widens both factors first, and 2^15 of its products fit in 32 bits.
 */
#include "../depthwise.h"

#if ERT_ARM64 || ERT_ARM32
#include "requantize.h"

enum { MOST_TAPS = 81, HALF = ERT_TILE_CHANNELS / 2 };

ERT_INLINE size_t block_bytes(int32_t taps) { return sizeof(ert_scales) + (size_t)taps * ERT_TILE_CHANNELS; }

/* Whether the block that follows `done` channels has 16 of them. */
ERT_INLINE bool is_wide(int32_t done, int32_t channels) {
    return channels >= ERT_TILE_CHANNELS && channels - done > HALF;
}

static bool suits(const ert_filter *f, int32_t taps) {
    if (f->channels < HALF || taps > MOST_TAPS) return false;
    if (f->quantization.flip) return true;
    for (int32_t tap = 0; tap + 1 < taps; tap += 2) {
        const uint8_t *weights = f->weights + tap * f->channels;
        for (int32_t n = 0; n < f->channels; n++)
            if (weights[n] == 0x80 && weights[n + f->channels] == 0x80) return false;
    }
    return !f->quantization.weight_zero;
}

static void pack_block(const ert_filter *f, int32_t taps, int32_t first, int32_t count, ert_scales *scales) {
    const ert_quantization *q = &f->quantization;
    ert_neon_pack_scales(f, first, count, scales);
    for (int32_t tap = 0; tap < taps; tap++) {
        const uint8_t *from = f->weights + tap * f->channels + first;
        memcpy((uint8_t *)(scales + 1) + tap * ERT_TILE_CHANNELS, from, (size_t)count);
        for (int32_t i = 0; i < count; i++) {
            int32_t weight = ert_signed(from[i], q->flip) - q->weight_zero;
            scales->bias[i] = ert_wrapping_add(scales->bias[i], -weight * (q->input_zero + q->flip));
        }
    }
}

static size_t pack(const ert_filter *filter, const ert_window *window, uint8_t *packed) {
    int32_t taps = window->y.kernel * window->x.kernel, channels = filter->channels;
    if (!suits(filter, taps)) return 0;
    size_t size = 0;
    for (int32_t done = 0, count; done < channels; done += count, size += block_bytes(taps)) {
        count = is_wide(done, channels) ? ERT_TILE_CHANNELS : HALF;
        if (packed) pack_block(filter, taps, ert_min(done, channels - count), count, (ert_scales *)(packed + size));
    }
    return size;
}

/* The input pixels under one tap of a tile. */
typedef const uint8_t *tap_pixels[ERT_TILE_PIXELS];

typedef struct {
    const ert_depthwise_row *job;
    int32_t taps;
    size_t offset; /* to add to the table's pointers, which move along a row without being listed again */
    uint8_t *output;
    tap_pixels table[MOST_TAPS + 1]; /* the last is read ahead, and not used */
} strip;

/* Lists the taps of `count` pixels from `x` on. Returns whether all of them are inside the input. */
static bool list_taps(strip *s, int32_t x, int32_t count) {
    const ert_depthwise_row *job = s->job;
    const ert_axis axis = job->window->x;
    const int32_t rows = job->window->y.kernel;
    bool all_inside = true;
    for (int32_t kx = 0; kx < axis.kernel; kx++) {
        for (int32_t p = 0; p < count; p++) {
            int32_t column = ert_tap(&axis, x + p, kx);
            bool inside = ert_inside(&axis, column);
            all_inside &= inside;
            for (int32_t ky = 0; ky < rows; ky++) {
                const uint8_t *row = job->rows[ky];
                s->table[ky * axis.kernel + kx][p] = inside && row ? row + column * job->channels : job->padding;
            }
        }
    }
    memcpy(s->table[s->taps], s->table[0], sizeof(tap_pixels));
    s->offset = 0;
    return all_inside;
}

ERT_NEON_BEGIN

ERT_INLINE int8x16_t load(const uint8_t *pixel, size_t offset, ert_shape k) {
    int8x16_t value;
#if ERT_ARM64
    if (k.vectors == ERT_WIDE)
        __asm__ volatile("ldr %q0, [%1, %2]" : "=w"(value) : "r"(pixel), "r"(offset));
    else
        __asm__ volatile("ldr %d0, [%1, %2]" : "=w"(value) : "r"(pixel), "r"(offset));
#else
    pixel += offset;
    value = ert_take(&pixel, 4 * k.vectors);
#endif
    return value;
}

ERT_INLINE void add_half(int32x4_t *sums, int16x8_t products, int half) {
    if (half)
        ERT_ASM("saddw2 %0.4s, %0.4s, %1.8h", "vaddw.s16 %q0, %q0, %f1", "+w"(*sums) : "w"(products));
    else
        ERT_ASM("saddw %0.4s, %0.4s, %1.4h", "vaddw.s16 %q0, %q0, %e1", "+w"(*sums) : "w"(products));
}

/* A tile's progress through its taps. The inputs of `tap` are already loaded. */
typedef struct {
    const tap_pixels *tap;
    const uint8_t *weights;
    size_t offset;
    int8x16_t inputs[ERT_TILE_PIXELS];
} reader;

/* One tap or two of int8. */
ERT_INLINE void signed_step(ert_tile sums, reader *r, int taps, ert_shape k) {
    int16x8_t products[ERT_TILE_PIXELS][2];
    ERT_EACH(t, taps) {
        int8x16_t weights = ert_take(&r->weights, 16);
        r->tap++;
        ERT_EACH(p, k.pixels) {
            ERT_EACH(h, k.vectors / 2) {
                products[p][h] = t ? ert_multiply_add(products[p][h], r->inputs[p], weights, h)
                                   : ert_multiply(r->inputs[p], weights, h);
            }
            if (taps == 2) r->inputs[p] = load((*r->tap)[p], r->offset, k);
        }
    }
    ERT_EACH(p, k.pixels) ERT_EACH(v, k.vectors) add_half(&sums[p][v], products[p][v / 2], v % 2);
}

ERT_INLINE int16x8_t widen(int8x16_t bytes, int half) {
    int16x8_t words;
    if (half)
        ERT_ASM("uxtl2 %0.8h, %1.16b", "vmovl.u8 %q0, %f1", "=&w"(words) : "w"(bytes));
    else
        ERT_ASM("uxtl %0.8h, %1.8b", "vmovl.u8 %q0, %e1", "=&w"(words) : "w"(bytes));
    return words;
}

ERT_INLINE int16x8_t widen_difference(int8x16_t bytes, uint8x16_t zero, int half) {
    int16x8_t words;
    if (half)
        ERT_ASM("usubl2 %0.8h, %1.16b, %2.16b", "vsubl.u8 %q0, %f1, %f2", "=&w"(words) : "w"(bytes), "w"(zero));
    else
        ERT_ASM("usubl %0.8h, %1.8b, %2.8b", "vsubl.u8 %q0, %e1, %e2", "=&w"(words) : "w"(bytes), "w"(zero));
    return words;
}

ERT_INLINE void add_products(int32x4_t *sums, int16x8_t a, int16x8_t b, int half) {
    if (half)
        ERT_ASM("smlal2 %0.4s, %1.8h, %2.8h", "vmlal.s16 %q0, %f1, %f2", "+w"(*sums) : "w"(a), "w"(b));
    else
        ERT_ASM("smlal %0.4s, %1.4h, %2.4h", "vmlal.s16 %q0, %e1, %e2", "+w"(*sums) : "w"(a), "w"(b));
}

/* One tap of uint8. 32-bit Arm has the registers for only one half of the channels at a time. */
ERT_INLINE void unsigned_step(ert_tile sums, reader *r, uint8x16_t zero, ert_shape k) {
    const int halves = k.vectors / 2, together = ERT_EITHER(halves, 1);
    int8x16_t bytes = ert_take(&r->weights, 16);
    r->tap++;
    ERT_EACH(turn, halves / together) {
        int16x8_t inputs[ERT_TILE_PIXELS][2], weights[2];
        ERT_EACH(i, together) {
            ERT_EACH(p, k.pixels) inputs[p][i] = widen(r->inputs[p], turn + i);
            weights[i] = widen_difference(bytes, zero, turn + i);
        }
        ERT_EACH(i, together) ERT_EACH(p, k.pixels) {
            ERT_EACH(half, 2) add_products(&sums[p][2 * (turn + i) + half], inputs[p][i], weights[i], half);
            if (turn + i == halves - 1) r->inputs[p] = load((*r->tap)[p], r->offset, k);
        }
    }
}

ERT_INLINE void run_tile(const strip *s, const uint8_t *block, int32_t first, bool is_unsigned, ert_shape k) {
    const ert_quantization *q = s->job->quantization;
    const ert_scales *scales = (const ert_scales *)block;
    reader r = {.tap = s->table, .weights = (const uint8_t *)(scales + 1), .offset = s->offset + (size_t)first};
    ERT_EACH(p, k.pixels) r.inputs[p] = load(s->table[0][p], r.offset, k);
    ert_tile sums;
    ERT_EACH(v, k.vectors) ERT_EACH(p, k.pixels) sums[p][v] = vld1q_s32(scales->bias + 4 * v);
    if (is_unsigned) {
        const uint8x16_t zero = vdupq_n_u8((uint8_t)(q->weight_zero + 128));
        int32_t left = s->taps;
        do {
            ERT_HOT_LOOP("depthwise, uint8", k, ERT_TILE_PIXELS);
            unsigned_step(sums, &r, zero, k);
        } while (--left);
    } else {
        for (int32_t left = s->taps >> 1; left; left--) {
            ERT_HOT_LOOP("depthwise, int8", k, ERT_TILE_PIXELS);
            signed_step(sums, &r, 2, k);
        }
        if (s->taps & 1) signed_step(sums, &r, 1, k);
    }
    ert_scale_tile(sums, scales, k);
    ert_store_tile(sums, q, s->output + first, (size_t)s->job->channels, 4 * k.vectors, k);
}

ERT_INLINE void run_strip(const strip *s, bool is_unsigned, int pixels) {
    const uint8_t *block = s->job->packed;
    int32_t done = 0, channels = s->job->channels;
    for (; is_wide(done, channels); done += ERT_TILE_CHANNELS, block += block_bytes(s->taps))
        run_tile(s, block, ert_min(done, channels - ERT_TILE_CHANNELS), is_unsigned, (ert_shape){pixels, ERT_WIDE});
    for (; done < channels; done += HALF, block += block_bytes(s->taps))
        run_tile(s, block, ert_min(done, channels - HALF), is_unsigned, (ert_shape){pixels, ERT_NARROW});
}

ERT_NOINLINE void run_signed(const strip *s, int32_t count) { ERT_WITH_PIXELS(count, run_strip, s, false); }
ERT_NOINLINE void run_unsigned(const strip *s, int32_t count) { ERT_WITH_PIXELS(count, run_strip, s, true); }

ERT_NEON_END

static void row(const ert_depthwise_row *job) {
    const ert_window *w = job->window;
    bool has_all_rows = true, slides = false;
    for (int32_t ky = 0; ky < w->y.kernel; ky++) has_all_rows &= job->rows[ky] != NULL;
    strip s;
    s.job = job;
    s.taps = w->y.kernel * w->x.kernel;
    for (int32_t x = job->first; x < job->stop; x += ERT_TILE_PIXELS) {
        int32_t count = ert_min(job->stop - x, ERT_TILE_PIXELS);
        if (slides && ert_inside(&w->x, ert_tap(&w->x, x + count - 1, w->x.kernel - 1)))
            s.offset += (size_t)ERT_TILE_PIXELS * w->x.stride * job->channels;
        else
            slides = list_taps(&s, x, count) && has_all_rows;
        s.output = job->output + x * job->channels;
        (job->quantization->flip ? run_unsigned : run_signed)(&s, count);
    }
}

const struct ert_depthwise ERT_NEON(depthwise) = {pack, row};

#endif
