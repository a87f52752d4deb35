/* The depthwise microkernels for AVX2, for 8 channels or more.
 *
 * Tile: one pixel by a block of 16 or 8 channels; the last block overlaps the one before it where it must. Two taps of
 * each channel are interleaved as int16, so that vpmaddwd takes both at once. Square windows of 3 and 5 with strides
 * of 1 and 2 slide along the row: a column is loaded and interleaved once, and added to all the outputs that it is
 * under. Other windows load every tap of every pixel.
 * Packed: for each block a `header`, then int16 weights less their zero point as [pair][vector][lane][2]. Inputs stay
 * as they are stored, and the share of their zero point is in the bias.
 * Both factors have 9 bits, so a pair of products fits, as do 2^15 of them.
 */
#include "../depthwise.h"

#if ERT_X86
#include "layout.h"
#include "requantize.h"

enum { LARGEST_SLIDING = 5 };

ERT_TARGET_BEGIN("avx2")

/* A block of one pixel: 16 words, or 8 double words. */
ERT_INLINE __m256i load_block(const uint8_t *from, int vectors, bool is_unsigned) {
    if (vectors == 2) return is_unsigned ? _mm256_cvtepu8_epi16(ert_load16(from)) : _mm256_cvtepi8_epi16(ert_load16(from));
    return is_unsigned ? _mm256_cvtepu8_epi32(ert_load8(from)) : _mm256_cvtepi8_epi32(ert_load8(from));
}

ERT_INLINE void interleave(__m256i a, __m256i b, __m256i pair[2], int vectors) {
    pair[0] = vectors == 2 ? _mm256_unpacklo_epi16(a, b) : _mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa);
    pair[1] = vectors == 2 ? _mm256_unpackhi_epi16(a, b) : pair[0];
}

ERT_INLINE void weigh(ert_sums sums[2], const __m256i pair[2], const header *head, int32_t index, int vectors,
                      bool begins) {
    const __m256i *weights = (const __m256i *)(head + 1) + index * vectors;
    ERT_UNROLL
    for (int v = 0; v < vectors; v++) {
        /* Given intrinsics, gcc regroups the additions and loads all the weights ahead, and then spills. */
        ert_sums product;
        __asm__("vpmaddwd %2, %1, %0" : "=x"(product) : "x"(pair[v]), "m"(weights[v]));
        if (!begins) __asm__("vpaddd %2, %1, %0" : "=x"(product) : "x"(sums[v]), "x"(product));
        sums[v] = product;
    }
}

ERT_INLINE void store(const ert_sums sums[2], const header *head, ert_method method, const ert_clamps *clamps,
                      uint8_t *out, int vectors) {
    __m256i scaled[2];
    if (method != ERT_CLAMPED) __asm__ volatile("" : "+r"(head)); /* keeps the loads in their own branch */
    ERT_UNROLL
    for (int v = 0; v < vectors; v++) {
        if (method == ERT_GENERAL)
            scaled[v] = ert_scale_general((__m256i)sums[v], &head->scales[v], clamps->zero);
        else
            scaled[v] = ert_scale_fused((__m256i)sums[v], &head->scales[v], method == ERT_SIGNED);
    }
    __m128i bytes = ert_stored_in_order(_mm256_packs_epi32(scaled[0], scaled[vectors - 1]), clamps);
    if (vectors == 2)
        _mm_storeu_si128((__m128i *)out, bytes);
    else
        _mm_storel_epi64((__m128i *)out, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(2, 0, 2, 0)));
}

ERT_INLINE void store_any(const ert_sums sums[2], const header *head, const ert_clamps *clamps, uint8_t *out,
                          int vectors) {
    if (__builtin_expect(head->method == ERT_CLAMPED, 1))
        store(sums, head, ERT_CLAMPED, clamps, out, vectors);
    else if (head->method == ERT_SIGNED)
        store(sums, head, ERT_SIGNED, clamps, out, vectors);
    else
        store(sums, head, ERT_GENERAL, clamps, out, vectors);
}

/* What a sliding kernel is compiled for. */
typedef struct {
    int size, stride, vectors;
    bool is_unsigned;
} shape;

typedef struct {
    /* The next column's block in each row. These are integers since they point outside their rows at the edges. A row
     * of padding is one pixel with a step of 0. */
    uintptr_t at[LARGEST_SLIDING], step[LARGEST_SLIDING];
    uint32_t column, width;
    const uint8_t *padding;
    __m256i last_row;                   /* of the column before */
    ert_sums open[LARGEST_SLIDING][2]; /* the outputs under way, the nearest to done last */
} slider;

/* Adds the next column to every open output. With a stride of 2, a column is under either the odd or the even taps. */
ERT_INLINE void take_column(slider *s, const header *head, shape k, int parity) {
    const uint8_t *from[LARGEST_SLIDING];
    ERT_UNROLL
    for (int y = 0; y < k.size; y++) from[y] = (const uint8_t *)s->at[y], s->at[y] += s->step[y];
    if (__builtin_expect(s->column++ >= s->width, 0)) {
        ERT_UNROLL
        for (int y = 0; y < k.size; y++) from[y] = s->padding;
        __asm__ volatile(""); /* a branch is cheaper here than a conditional move for each row */
    }
    __asm__ volatile("" : "+r"(head)); /* or gcc works out each weight's address ahead, and keeps it on the stack */
    int half = k.size / 2;
    ERT_UNROLL
    for (int i = 0; i <= half; i++) {
        __m256i pair[2], upper = load_block(from[2 * i], k.vectors, k.is_unsigned);
        if (i < half) {
            interleave(upper, load_block(from[2 * i + 1], k.vectors, k.is_unsigned), pair, k.vectors);
        } else {
            interleave(s->last_row, upper, pair, k.vectors);
            s->last_row = upper;
        }
        ERT_UNROLL
        for (int x = k.size - 1; x >= 0; x--) {
            if ((k.stride == 2 && x % 2 != parity) || (i == half && x % 2)) continue;
            weigh(s->open[k.stride == 1 ? x : (x + 1) / 2], pair, head, x * half + (x + 1) / 2 + i, k.vectors, !x && !i);
        }
    }
}

ERT_INLINE int open_count(shape k) { return (k.size - 1) / k.stride + 1; }

/* Opens an output, and completes the last one. */
ERT_INLINE void advance(slider *s, const header *head, shape k) {
    ERT_UNROLL
    for (int i = open_count(k) - 1; i > 0; i--) {
        s->open[i][0] = s->open[i - 1][0];
        s->open[i][1] = s->open[i - 1][1];
    }
    if (k.stride == 2) take_column(s, head, k, 1);
    take_column(s, head, k, 0);
}

/* Runs `count` blocks of one width from channel `first` on. */
ERT_INLINE void slide(const ert_depthwise_row *job, const header *head, int32_t first, int32_t count, shape k) {
    const ert_clamps clamps = ert_clamps_of(job->quantization);
    size_t channels = (size_t)job->channels;
    int32_t column = ert_tap(&job->window->x, job->first, 0) - (k.stride - 1);
    uintptr_t start[LARGEST_SLIDING];
    slider s = {.width = (uint32_t)job->window->x.size, .padding = job->padding};
    ERT_UNROLL
    for (int y = 0; y < k.size; y++) {
        s.step[y] = job->rows[y] ? channels : 0;
        start[y] = (uintptr_t)(job->rows[y] ? job->rows[y] : job->padding) + (uintptr_t)column * s.step[y];
    }
    for (; count; count--, first += 8 * k.vectors) {
        s.column = (uint32_t)column;
        s.last_row = _mm256_setzero_si256();
        ERT_UNROLL
        for (int y = 0; y < k.size; y++) {
            s.at[y] = start[y] + (uintptr_t)first;
            s.open[y][0] = s.open[y][1] = (ert_sums){0};
        }
        ERT_UNROLL
        for (int i = 1; i < open_count(k); i++) advance(&s, head, k);
        uint8_t *out = job->output + job->first * channels + first;
        for (int32_t left = job->stop - job->first;; out += channels) {
            advance(&s, head, k);
            store_any(s.open[open_count(k) - 1], head, &clamps, out, k.vectors);
            if (!--left) break;
        }
        head = (const header *)((const uint8_t *)head + block_bytes((k.size * k.size + 1) / 2));
    }
}

typedef void slide_function(const ert_depthwise_row *job, const header *head, int32_t first, int32_t count);

#define TYPES(X, size, stride) X(size, stride, 1, 0) X(size, stride, 2, 0) X(size, stride, 1, 1) X(size, stride, 2, 1)
#define SHAPES(X) TYPES(X, 3, 1) TYPES(X, 3, 2) TYPES(X, 5, 1) TYPES(X, 5, 2)
#define NAME(size, stride, vectors, is_unsigned) slide_##size##_##stride##_##vectors##_##is_unsigned
#define DEFINE(...)                                                                                                 \
    static void NAME(__VA_ARGS__)(const ert_depthwise_row *job, const header *head, int32_t first, int32_t count) { \
        slide(job, head, first, count, (shape){__VA_ARGS__});                                                       \
    }
#define LIST(size, stride, vectors, is_unsigned) \
    [size == 5][stride - 1][is_unsigned][vectors - 1] = NAME(size, stride, vectors, is_unsigned),

SHAPES(DEFINE)
static slide_function *const slide_functions[2][2][2][2] = {SHAPES(LIST)};

static void sliding_row(const ert_depthwise_row *job) {
    const ert_window *w = job->window;
    slide_function *const *by_width = slide_functions[w->x.kernel == 5][w->x.stride - 1][job->quantization->flip != 0];
    const uint8_t *packed = job->packed;
    for (int32_t done = 0; done < job->channels;) {
        block b = block_after(done, job->channels);
        int32_t count = ert_max((job->channels - done) / WIDE, 1);
        by_width[b.vectors - 1](job, (const header *)packed, b.first, count);
        packed += count * block_bytes(pair_count(w));
        done += count * 8 * b.vectors;
    }
}

ERT_INLINE void weigh_taps(const uint8_t *const *taps, int32_t pairs, const header *head, const ert_clamps *clamps,
                           int32_t first, uint8_t *out, int vectors, bool is_unsigned) {
    ert_sums sums[2] = {{0}};
    for (int32_t i = 0; i < pairs; i++, taps += 2) {
        __m256i pair[2], upper = load_block(taps[0] + first, vectors, is_unsigned);
        interleave(upper, load_block(taps[1] + first, vectors, is_unsigned), pair, vectors);
        weigh(sums, pair, head, i, vectors, false);
    }
    store_any(sums, head, clamps, out + first, vectors);
}

ERT_INLINE void general_row(const ert_depthwise_row *job, bool is_unsigned) {
    const ert_window *w = job->window;
    const ert_clamps clamps = ert_clamps_of(job->quantization);
    int32_t pairs = pair_count(w), channels = job->channels;
    const uint8_t *taps[MOST_TAPS];
    taps[2 * pairs - 1] = job->padding;
    for (int32_t x = job->first; x < job->stop; x++) {
        for (int32_t kx = 0; kx < w->x.kernel; kx++) {
            int32_t column = ert_tap(&w->x, x, kx);
            for (int32_t ky = 0; ky < w->y.kernel; ky++) {
                bool inside = job->rows[ky] && ert_inside(&w->x, column);
                taps[ky * w->x.kernel + kx] = inside ? job->rows[ky] + column * channels : job->padding;
            }
        }
        const uint8_t *packed = job->packed;
        uint8_t *out = job->output + x * channels;
        for (int32_t done = 0; done < channels; packed += block_bytes(pairs)) {
            block b = block_after(done, channels);
            if (b.vectors == 2)
                weigh_taps(taps, pairs, (const header *)packed, &clamps, b.first, out, 2, is_unsigned);
            else
                weigh_taps(taps, pairs, (const header *)packed, &clamps, b.first, out, 1, is_unsigned);
            done += 8 * b.vectors;
        }
    }
}

static void row(const ert_depthwise_row *job) {
    if (slides(job->window))
        sliding_row(job);
    else if (job->quantization->flip)
        general_row(job, true);
    else
        general_row(job, false);
}

ERT_TARGET_END

const struct ert_depthwise ert_avx2_depthwise = {row};

#endif
