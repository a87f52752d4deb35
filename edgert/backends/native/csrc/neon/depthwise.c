/* The depthwise microkernels for NEON, for 8 channels or more and any window of up to MOST_TAPS taps.
 *
 * Tile: ERT_TILE_PIXELS pixels by a block of channels. A table gives the input pixel under each tap, which takes care of
 * strides, dilation and padding. With a stride of 1, int8 windows of 3x3 and 5x5 load each input once for a tile.
 * Weights: as stored, as [tap][16].
 * int8 sums the products of two taps in 16 bits, which overflows only if both weights are -128; such a filter is left
 * to the portable kernel. uint8 widens both factors first, and 2^15 of its products fit in 32 bits.
 */
#include "../depthwise.h"

#if ERT_ARM64 || ERT_ARM32
#include "blocks.h"

enum { MOST_TAPS = 81 };

/* The weights of one tap more are read ahead, and not used. */
ERT_INLINE size_t block_bytes(int32_t taps) { return sizeof(ert_scales) + (size_t)(taps + 1) * ERT_TILE_CHANNELS; }

static bool suits(const ert_filter *f, int32_t taps) {
    if (taps > MOST_TAPS) return false;
    if (f->quantization.flip) return true;
    for (int32_t tap = 0; tap + 1 < taps; tap += 2) {
        const uint8_t *weights = f->weights + tap * f->channels;
        for (int32_t n = 0; n < f->channels; n++)
            if (weights[n] == 0x80 && weights[n + f->channels] == 0x80) return false;
    }
    return !f->quantization.weight_zero;
}

static void pack_weights(const ert_filter *f, int32_t first, int32_t count, ert_scales *scales) {
    for (int32_t tap = 0; tap < f->segments * f->depth; tap++)
        memcpy((uint8_t *)(scales + 1) + tap * ERT_TILE_CHANNELS, f->weights + tap * f->channels + first, (size_t)count);
}

static size_t pack(const ert_filter *filter, const ert_window *window, uint8_t *packed) {
    int32_t taps = window->y.kernel * window->x.kernel;
    return suits(filter, taps) ? ert_neon_pack_blocks(filter, block_bytes(taps), pack_weights, packed) : 0;
}

/* The input pixels under one tap of a tile. */
typedef const uint8_t *tap_pixels[ERT_TILE_PIXELS];

typedef struct {
    const ert_depthwise_row *job;
    int32_t taps, channels;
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
            all_inside &= ert_inside(&axis, column);
            for (int32_t ky = 0; ky < rows; ky++) s->table[ky * axis.kernel + kx][p] = ert_input_pixel(job, ky, column);
        }
    }
    memcpy(s->table[s->taps], s->table[0], sizeof(tap_pixels));
    s->offset = 0;
    return all_inside;
}

ERT_NEON_BEGIN

ERT_INLINE int32x4_t add_half(int32x4_t sums, int16x8_t products, int half) {
    if (half)
        ERT_ASM("saddw2 %0.4s, %1.4s, %2.8h", "vaddw.s16 %q0, %q1, %f2", "=w"(sums) : "w"(sums), "w"(products));
    else
        ERT_ASM("saddw %0.4s, %1.4s, %2.4h", "vaddw.s16 %q0, %q1, %e2", "=w"(sums) : "w"(sums), "w"(products));
    return sums;
}

/* A tile's progress through its taps. The inputs and the weights of `tap` are already loaded. */
typedef struct {
    const tap_pixels *tap;
    const uint8_t *weights;
    size_t offset;
    int8x16_t inputs[ERT_TILE_PIXELS], next_weights;
} reader;

/* Fetches the pixels of a later tap, from `first` on, well before they are needed. 32-bit Arm lacks the registers. */
ERT_INLINE void look_ahead(const reader *r, int taps, int first, tap_pixels pixels, ert_shape k) {
    ERT_EACH(p, k.pixels) pixels[p] = p < first ? NULL : r->tap[taps][p];
#if ERT_ARM64
    ERT_EACH(p, k.pixels) if (p >= first) __asm__ volatile("" : : "r"(pixels[p]));
#endif
}

/* Moves on a tap. If it `shifts`, each pixel but the last reads what its neighbour just did. */
ERT_INLINE void advance(reader *r, const tap_pixels pixels, bool shifts, ert_shape k) {
    r->tap++;
    r->next_weights = ert_take(&r->weights, 16);
    ERT_EACH(p, k.pixels - 1) r->inputs[p] = shifts ? r->inputs[p + 1] : ert_load_at(pixels[p], r->offset, 4 * k.vectors);
    r->inputs[k.pixels - 1] = ert_load_at(pixels[k.pixels - 1], r->offset, 4 * k.vectors);
}

/* Two taps of int8. If `width` is not 0, they are those from `tap` on in a window that wide with a stride of 1. */
ERT_INLINE void signed_step(ert_tile sums, reader *r, int width, int tap, ert_shape k) {
    int16x8_t products[ERT_TILE_PIXELS][2];
    tap_pixels pixels[2];
    bool shifts[2];
    ERT_EACH(t, 2) {
        shifts[t] = width && (tap + t + 1) % width;
        look_ahead(r, t + 1, shifts[t] ? k.pixels - 1 : 0, pixels[t], k);
    }
    ERT_EACH(p, k.pixels) ERT_EACH(h, k.vectors / 2) products[p][h] = ert_multiply(r->inputs[p], r->next_weights, h);
    advance(r, pixels[0], shifts[0], k);
    ERT_EACH(p, k.pixels) ERT_EACH(h, k.vectors / 2) {
        products[p][h] = ert_multiply_add(products[p][h], r->inputs[p], r->next_weights, h);
    }
    advance(r, pixels[1], shifts[1], k);
    ERT_EACH(p, k.pixels) ERT_EACH(v, k.vectors) sums[p][v] = add_half(sums[p][v], products[p][v / 2], v % 2);
}

ERT_INLINE void last_signed_tap(ert_tile sums, const reader *r, ert_shape k) {
    int16x8_t products[ERT_TILE_PIXELS][2];
    ERT_EACH(p, k.pixels) ERT_EACH(h, k.vectors / 2) products[p][h] = ert_multiply(r->inputs[p], r->next_weights, h);
    ERT_EACH(p, k.pixels) ERT_EACH(v, k.vectors) sums[p][v] = add_half(sums[p][v], products[p][v / 2], v % 2);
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
    tap_pixels pixels;
    look_ahead(r, 1, 0, pixels, k);
    ERT_EACH(turn, halves / together) {
        int16x8_t inputs[ERT_TILE_PIXELS][2], weights[2];
        ERT_EACH(i, together) {
            ERT_EACH(p, k.pixels) inputs[p][i] = widen(r->inputs[p], turn + i);
            weights[i] = widen_difference(r->next_weights, zero, turn + i);
        }
        ERT_EACH(i, together) ERT_EACH(p, k.pixels) {
            ERT_EACH(half, 2) add_products(&sums[p][2 * (turn + i) + half], inputs[p][i], weights[i], half);
        }
    }
    advance(r, pixels, false, k);
}

typedef enum { SIGNED, UNSIGNED, SIGNED_3X3 = 3, SIGNED_5X5 = 5 } variant;

ERT_INLINE void run_tile(const strip *s, const tap_pixels *table, const uint8_t *block, int32_t first, variant kind,
                         ert_shape k) {
    const ert_quantization *q = s->job->quantization;
    const ert_scales *scales = (const ert_scales *)block;
    reader r = {.tap = table, .weights = (const uint8_t *)(scales + 1), .offset = s->offset + (size_t)first};
    tap_pixels pixels;
    look_ahead(&r, 0, 0, pixels, k);
    r.next_weights = ert_take(&r.weights, 16);
    ERT_EACH(p, k.pixels) r.inputs[p] = ert_load_at(pixels[p], r.offset, 4 * k.vectors);
    ert_tile sums;
    ERT_EACH(v, k.vectors) ERT_EACH(p, k.pixels) sums[p][v] = vld1q_s32(scales->bias + 4 * v);
    if (kind == UNSIGNED) {
        const uint8x16_t zero = vdupq_n_u8((uint8_t)(q->weight_zero + 128));
        int32_t left = s->taps;
        do {
            if (ert_is_whole(k)) ERT_HOT_LOOP("depthwise, uint8");
            unsigned_step(sums, &r, zero, k);
        } while (--left);
    } else if (kind == SIGNED) {
        for (int32_t left = s->taps >> 1; left; left--) {
            if (ert_is_whole(k)) ERT_HOT_LOOP("depthwise, int8");
            signed_step(sums, &r, 0, 0, k);
        }
        if (s->taps & 1) last_signed_tap(sums, &r, k);
    } else {
        const int width = (int)kind;
        if (ert_is_whole(k) && width == 3) ERT_HOT_LOOP("depthwise 3x3, int8");
        if (ert_is_whole(k) && width == 5) ERT_HOT_LOOP("depthwise 5x5, int8");
        ERT_EACH(pair, width * width / 2) signed_step(sums, &r, width, 2 * pair, k);
        last_signed_tap(sums, &r, k);
    }
    ert_scale_tile(sums, scales, k);
    ert_store_tile(sums, &scales->clamps, s->output + first, (size_t)s->channels, 4 * k.vectors, k);
}

ERT_INLINE void run_strip(const strip *s, variant kind, int pixels) {
    const uint8_t *block = s->job->packed;
    int32_t done = 0, channels = s->channels, taps = s->taps;
    if (kind == SIGNED_3X3 || kind == SIGNED_5X5) taps = (int32_t)(kind * kind);
    /* The 18 pointers of a 3x3 tile fit in aarch64's registers, where a copy that nothing else can reach ends up. */
    tap_pixels copy[3 * 3];
    const bool copies = ERT_EITHER(kind == SIGNED_3X3, false);
    if (copies) {
        ERT_EACH(tap, 3 * 3) ERT_EACH(p, pixels) copy[tap][p] = s->table[tap][p];
    }
    for (; ert_is_wide(done, ERT_EITHER(s->channels, channels)); done += ERT_TILE_CHANNELS, block += block_bytes(taps)) {
        __asm__ volatile("" : "+r"(s)); /* or gcc works out every address ahead, and spills */
        int32_t first = ert_min(done, ERT_EITHER(s->channels, channels) - ERT_TILE_CHANNELS);
        run_tile(s, copies ? copy : s->table, block, first, kind, (ert_shape){pixels, ERT_WIDE});
    }
    channels = ERT_EITHER(s->channels, channels); /* aarch64 has no register to keep it in */
    for (; done < channels; done += ERT_HALF_BLOCK, block += block_bytes(taps))
        run_tile(s, s->table, block, ert_min(done, channels - ERT_HALF_BLOCK), kind, (ert_shape){pixels, ERT_NARROW});
}

ERT_NOINLINE void run_signed(const strip *s, int32_t count) { ERT_WITH_PIXELS(count, run_strip, s, SIGNED); }
ERT_NOINLINE void run_signed_3x3(const strip *s) { run_strip(s, SIGNED_3X3, ERT_TILE_PIXELS); }
ERT_NOINLINE void run_signed_5x5(const strip *s) { run_strip(s, SIGNED_5X5, ERT_TILE_PIXELS); }
ERT_NOINLINE void run_unsigned(const strip *s, int32_t count) { ERT_WITH_PIXELS(count, run_strip, s, UNSIGNED); }

ERT_NEON_END

static void row(const ert_depthwise_row *job) {
    const ert_window *w = job->window;
    bool has_all_rows = true, slides = false;
    for (int32_t ky = 0; ky < w->y.kernel; ky++) has_all_rows &= job->rows[ky] != NULL;
    int32_t square = w->y.kernel == w->x.kernel && w->x.stride == 1 && w->x.dilation == 1 ? w->x.kernel : 0;
    strip s;
    s.job = job;
    s.channels = job->channels;
    s.taps = w->y.kernel * w->x.kernel;
    for (int32_t x = job->first; x < job->stop; x += ERT_TILE_PIXELS) {
        int32_t count = ert_min(job->stop - x, ERT_TILE_PIXELS);
        if (slides && ert_inside(&w->x, ert_tap(&w->x, x + count - 1, w->x.kernel - 1)))
            s.offset += (size_t)ERT_TILE_PIXELS * w->x.stride * job->channels;
        else
            slides = list_taps(&s, x, count) && has_all_rows;
        s.output = job->output + x * job->channels;
        if (job->quantization->flip)
            run_unsigned(&s, count);
        else if (square == 3 && count == ERT_TILE_PIXELS)
            run_signed_3x3(&s);
        else if (square == 5 && count == ERT_TILE_PIXELS)
            run_signed_5x5(&s);
        else
            run_signed(&s, count);
    }
}

const struct ert_depthwise ERT_NEON(depthwise) = {pack, row};

#endif
