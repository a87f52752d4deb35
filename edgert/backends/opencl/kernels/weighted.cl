/* Convolutions and FULLY_CONNECTED. An item makes a quad: four neighbouring channels of one output pixel.
 *
 * An 8-bit sum has at most 2^15 products, so it stays within 32 bits until the bias is added; that addition wraps.
 */
typedef struct {
    Axis y, x;
    Image input, output;
    int pixels, quads;
    int channels; /* the outputs of each group, which are padded to whole quads */
    int depth;    /* the inputs of each group; for depthwise, the outputs of each input */
    int lanes;    /* how many items share one sum: a power of two */
    int packed;   /* whether four input channels can be read as one aligned word */
    int input_zero, weight_zero, rounds_once;
    Range range;
    int residual; /* the offset of a tensor to add, which is laid out as the output is; or -1 */
    Addition addition;
} Layer;

#ifdef FLOATS

typedef float Channel; /* its bias */
typedef float4 Word;   /* four input channels */
typedef float16 Block; /* a Word of weights for each channel of a quad */

static Word zero_word(const Layer *p) { return 0.0f; }

static Word load_word(global const Stored *at, const Layer *p) { return vload4(0, at); }

static Word gather_word(global const Stored *at, int count, bool inside, const Layer *p) {
    int step = p->input.channel;
    if (!inside) return 0.0f;
    return (float4)(*at, count > 1 ? at[step] : 0.0f, count > 2 ? at[2 * step] : 0.0f, count > 3 ? at[3 * step] : 0.0f);
}

static Value4 accumulate(Value4 sums, Word x, Block w, const Layer *p) {
    return sums + (float4)(dot(x, w.s0123), dot(x, w.s4567), dot(x, w.s89ab), dot(x, w.scdef));
}

static Value4 centred(Word word, int zero) { return word; }

static Stored requantize(Value sum, Channel bias, const Layer *p) { return finish(sum + bias, p->range); }

#else

/* The bias, mantissa and shift. With `rounds_once`: the bias, then a float64's high bits, exponent and low bits. */
typedef int4 Channel;
/* Words hold int8 values, whatever the tensors' type, and a Layer's input and weight zero points are in those terms. */
typedef int Word;
typedef int4 Block;

static int dot4(int a, int b, int sum) {
#ifdef DP4A
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

static Word zero_word(const Layer *p) { return as_int((char4)((char)p->input_zero)); }

static Word load_word(global const Stored *at, const Layer *p) {
    return *(global const int *)at ^ as_int((uchar4)((uchar)p->range.flip));
}

/* Channels from `count` on are 0, so they add nothing to any sum. */
static Word gather_word(global const Stored *at, int count, bool inside, const Layer *p) {
    uchar bytes[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        bytes[i] = i >= count ? 0 : inside ? at[i * p->input.channel] ^ p->range.flip : p->input_zero;
    return as_int((uchar4)(bytes[0], bytes[1], bytes[2], bytes[3]));
}

/* Adds x * (w - weight_zero). */
static Value4 accumulate(Value4 sums, Word x, Block w, const Layer *p) {
    sums -= p->weight_zero * dot4(x, 0x01010101, 0);
    return (int4)(dot4(x, w.x, sums.x), dot4(x, w.y, sums.y), dot4(x, w.z, sums.z), dot4(x, w.w, sums.w));
}

static Value4 centred(Word word, int zero) { return convert_int4(as_char4(word)) - zero; }

/* round(value * real) as float64 gives it, for real = mantissa * 2^(exponent - 63), saturating far past 8 bits.
 *
 * The product's own rounding to 53 bits matters only where it lands on a half. A half is even in that last place, so
 * it wins ties, and adding half of that place before truncating decides the same way.
 */
static int scale_once(int value, ulong mantissa, int exponent) {
    if (value == 0 || mantissa == 0) return 0;
    ulong magnitude = abs(value);
    int leading = (int)clz(magnitude), right = leading - 1 - exponent;
    ulong product = mul_hi(magnitude << leading, mantissa);
    product += 1ul << (10 - clz(product));
    int steps = right > 64 ? 0 : (int)(((product >> (max(right, 40) - 1)) + 1) >> 1);
    return value < 0 ? -steps : steps;
}

static Stored requantize(Value sum, Channel channel, const Layer *p) {
    Multiplier by = {channel.y, channel.z};
    sum = wrapping_add(sum, channel.x);
    ulong mantissa = upsample(as_uint(channel.y), as_uint(channel.w));
    return finish(p->rounds_once ? scale_once(sum, mantissa, channel.z) : scale(sum, by), p->range);
}

#endif

/* Writes the first `count` channels of a quad. The residual may lie where the output does. */
static void store_quad(global Stored *arena, int at, int count, Value4 sums, global const Channel *table,
                       const Layer *p) {
    Value each[4] = {sums.x, sums.y, sums.z, sums.w};
    Stored results[4];
    int step = p->output.channel, flip = p->range.flip;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        results[i] = requantize(each[i], table[i], p);
        if (p->residual >= 0 && i < count) {
            Stored other = arena[p->residual + (at - p->output.offset) + i * step];
            results[i] = add_values(value_of(results[i], flip), value_of(other, flip), &p->addition);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < count) arena[at + i * step] = results[i];
}

/* One lane's share of a quad's sums. `weights` starts at the quad's first Block. */
static Value4 dense_sums(global const Stored *input, global const Block *weights, int3 pixel, int lane,
                         const Layer *p) {
    int words = (p->depth + 3) / 4;
    Value4 sums = 0;
    for (int down = 0; down < p->y.taps; down++) {
        for (int across = 0; across < p->x.taps; across++, weights += words * p->quads) {
            int y = tap_position(p->y, pixel.y, down), x = tap_position(p->x, pixel.x, across);
            bool inside = (uint)y < (uint)p->y.size && (uint)x < (uint)p->x.size;
            global const Stored *at = input + (inside ? pixel_offset(p->input, (int3)(x, y, pixel.z)) : 0);
            if (p->packed && inside) {
#pragma unroll 4
                for (int word = lane; word < words; word += p->lanes)
                    sums = accumulate(sums, load_word(at + 4 * word, p), weights[word * p->quads], p);
            } else {
                for (int word = lane; word < words; word += p->lanes) {
                    Word values = gather_word(at + 4 * word * p->input.channel, p->depth - 4 * word, inside, p);
                    sums = accumulate(sums, values, weights[word * p->quads], p);
                }
            }
        }
    }
    return sums;
}

/* Weights are Blocks as [taps][words][quads]. For 8 bits, one more [quads] holds each channel's sum of
 * w - weight_zero. */
KERNEL dense(global Stored *arena, global const Stored *input, global const Block *weights, global const Channel *table,
             Layer p) {
    local Value4 shares[GROUP];
    uint width = GROUP / p.lanes, lane = get_local_id(0) / width;
    uint item = get_group_id(0) * width + get_local_id(0) % width;
    uint quad = item % p.quads, group_quads = (p.channels + 3) / 4, group = quad / group_quads;
    bool active = item < (uint)(p.pixels * p.quads);
    int3 pixel = split_pixel(item / p.quads, p.y, p.x);

    Value4 sums = 0;
    if (active) sums = dense_sums(input + group * p.depth * p.input.channel, weights + quad, pixel, lane, &p);
    shares[get_local_id(0)] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (active && lane == 0) {
        for (int other = 1; other < p.lanes; other++) sums += shares[get_local_id(0) + other * width];
#ifndef FLOATS
        sums -= p.input_zero * weights[p.y.taps * p.x.taps * ((p.depth + 3) / 4) * p.quads + quad];
#endif
        int first = 4 * (quad % group_quads);
        int at = pixel_offset(p.output, pixel) + (group * p.channels + first) * p.output.channel;
        store_quad(arena, at, p.channels - first, sums, table + 4 * quad, &p);
    }
}

/* The inputs of a quad of depthwise outputs. Past the last channel, it repeats that one. */
static Word spread_word(global const Stored *at, int first, const Layer *p) {
    int4 from = min(first + (int4)(0, 1, 2, 3), p->channels - 1) / p->depth * p->input.channel;
#ifdef FLOATS
    return (float4)(at[from.x], at[from.y], at[from.z], at[from.w]);
#else
    return as_int((uchar4)(at[from.x], at[from.y], at[from.z], at[from.w]) ^ (uchar)p->range.flip);
#endif
}

/* Weights are Words as [taps][quads]. */
KERNEL depthwise(global Stored *arena, global const Stored *input, global const Word *weights,
                 global const Channel *table, Layer p) {
    uint item = get_global_id(0), quad = item % p.quads;
    if (item >= (uint)(p.pixels * p.quads)) return;
    int3 pixel = split_pixel(item / p.quads, p.y, p.x);
    int first = 4 * quad;

    Value4 sums = 0;
    for (int down = 0; down < p.y.taps; down++) {
        int y = tap_position(p.y, pixel.y, down);
        if ((uint)y >= (uint)p.y.size) continue;
#pragma unroll 3
        for (int across = 0; across < p.x.taps; across++) {
            /* Reading the nearest pixel in place of a branch lets a row's loads overlap. */
            int x = tap_position(p.x, pixel.x, across), nearest = clamp(x, 0, p.x.size - 1);
            global const Stored *at = input + pixel_offset(p.input, (int3)(nearest, y, pixel.z));
            Word values = p.packed ? load_word(at + first, &p) : spread_word(at, first, &p);
            Word filter = weights[(down * p.x.taps + across) * p.quads + quad];
            sums += centred(x == nearest ? values : zero_word(&p), p.input_zero) * centred(filter, p.weight_zero);
        }
    }
    int at = pixel_offset(p.output, pixel) + first * p.output.channel;
    store_quad(arena, at, p.channels - first, sums, table + first, &p);
}
