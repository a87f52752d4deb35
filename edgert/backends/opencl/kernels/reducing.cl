/* The pools, MEAN and SOFTMAX. */
typedef struct {
    Axis y, x;
    Image input;
    int output, count, channels, takes_maximum;
    Range range; /* with no zero point: the pools work on stored values and never rescale */
} Pool;

KERNEL pool(global Stored *arena, global const Stored *input, Pool p) {
    uint item = get_global_id(0);
    if (item >= (uint)p.count) return;
    int3 pixel = split_pixel(item / p.channels, p.y, p.x);
    int top = tap_position(p.y, pixel.y, 0), bottom = min(top + p.y.taps, p.y.size);
    int left = tap_position(p.x, pixel.x, 0), right = min(left + p.x.taps, p.x.size);
    top = max(top, 0);
    left = max(left, 0);

    Value result = p.takes_maximum ? p.range.low : 0;
    for (int y = top; y < bottom; y++) {
        for (int x = left; x < right; x++) {
            Stored stored = input[pixel_offset(p.input, (int3)(x, y, pixel.z)) + item % p.channels];
            Value value = value_of(stored, p.range.flip);
            result = p.takes_maximum ? larger(result, value) : result + value;
        }
    }
    if (!p.takes_maximum) {
        int count = max((bottom - top) * (right - left), 1);
#ifndef FLOATS
        result += result > 0 ? count / 2 : -(count / 2);
#endif
        result /= count;
    }
    arena[p.output + item] = finish(result, p.range);
}

typedef struct {
    Walk kept; /* through the input and the output */
    int outer, outer_stride, inner, inner_stride; /* the reduced axes */
    int offset;
    Multiplier multiplier;
    Range range;
} Mean;

KERNEL mean(global Stored *arena, global const Stored *input, Mean p) {
    if (get_global_id(0) >= (uint)p.kept.count) return;
    int2 at = locate(&p.kept, get_global_id(0));
    Value total = 0;
    for (int i = 0; i < p.outer; i++) {
#pragma unroll 8
        for (int j = 0; j < p.inner; j++)
            total += value_of(input[at.x + i * p.outer_stride + j * p.inner_stride], p.range.flip);
    }
#ifdef FLOATS
    arena[at.y] = total / (p.outer * p.inner);
#else
    arena[at.y] = finish(scale(wrapping_add(total, p.offset), p.multiplier), p.range);
#endif
}

typedef struct {
    int input, output, depth, input_flip, output_flip;
    float beta;
} Softmax;

#ifdef FLOATS

typedef float Total;

static Value exponential(Value below, global const int *exps, Softmax p) { return exp(-below * p.beta); }

static Total term(Value exponential) { return exponential; }

static Stored probability(Value exponential, Total total, Softmax p) { return exponential / total; }

#else

typedef ulong Total; /* with 19 bits of fraction */

static Value exponential(Value below, global const int *exps, Softmax p) { return exps[below]; }

static Total term(Value exponential) { return ((ulong)exponential + (1 << 11)) >> 12; }

/* Divides as the reference does, with three steps of Newton from 48/17 - 32/17 * x. */
static Stored probability(Value exponential, Total total, Softmax p) {
    int leading = (int)clz(total), x = (int)((total << leading) >> 33);
    int estimate = 1515870810 + high_multiply(x, -1010580540);
    for (int step = 0; step < 3; step++)
        estimate += 4 * high_multiply(estimate, (1 << 29) - high_multiply(x, estimate));
    /* From a shift of 32 on, where the reference is undefined, all results are zero. */
    Multiplier inverse = {add_sat(estimate, estimate), leading - 67};
    int steps = inverse.shift < -31 ? 0 : scale(exponential, inverse);
    return (Stored)(min(steps, 255) - 128 + p.output_flip);
}

#endif

/* A work-group takes one vector. Each item writes only what it alone reads, so the output may lie on the input. */
KERNEL softmax(global Stored *arena, global const Stored *input, global const int *exps, Softmax p) {
    local Value maxima[GROUP];
    local Total totals[GROUP];
    int lane = get_local_id(0), lanes = min(p.depth, GROUP);
    input += p.input + get_group_id(0) * p.depth;
    arena += p.output + get_group_id(0) * p.depth;

    Value largest = value_of(input[0], p.input_flip);
    for (int i = lane; i < p.depth; i += GROUP) largest = larger(largest, value_of(input[i], p.input_flip));
    maxima[lane] = largest;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (int i = 0; i < lanes; i++) largest = larger(largest, maxima[i]);

    Total share = 0, total = 0;
    for (int i = lane; i < p.depth; i += GROUP)
        share += term(exponential(largest - value_of(input[i], p.input_flip), exps, p));
    totals[lane] = share;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < lanes; i++) total += totals[i];

    for (int i = lane; i < p.depth; i += GROUP)
        arena[i] = probability(exponential(largest - value_of(input[i], p.input_flip), exps, p), total, p);
}
