/* Kernels whose items each make one element: ADD, tables, quantization and strided copies. */
typedef struct {
    Walk inputs;
    int output;
    Addition addition;
} Add;

KERNEL add(global Stored *arena, global const Stored *first, global const Stored *second, Add p) {
    uint item = get_global_id(0);
    if (item >= (uint)p.inputs.count) return;
    int2 at = locate(&p.inputs, item);
    int flip = p.addition.range.flip;
    arena[p.output + item] = add_values(value_of(first[at.x], flip), value_of(second[at.y], flip), &p.addition);
}

#ifndef FLOATS

typedef struct {
    int input, output, count, width; /* the bytes of an entry: 1 or 4 */
} Lookup;

KERNEL lookup(global uchar *arena, global const uchar *input, global const uchar *table, Lookup p) {
    uint item = get_global_id(0);
    if (item >= (uint)p.count) return;
    uchar index = input[p.input + item];
    if (p.width == 1)
        arena[p.output + item] = table[index];
    else
        ((global uint *)arena)[p.output + item] = ((global const uint *)table)[index];
}

typedef struct {
    int input, output, count, lowest;
    int limit, overflow; /* the magnitude from which the reference's conversion overflows, and what it then gives */
} Quantize;

/* OpenCL's division need not be correctly rounded, so this searches for the input among the least inputs that give
 * each output. Floats are compared by their ranks, which no device flushes to zero. */
KERNEL quantize(global uchar *arena, global const int *input, global const int *thresholds, Quantize p) {
    uint item = get_global_id(0);
    if (item >= (uint)p.count) return;
    int bits = input[p.input + item], magnitude = bits & INT_MAX, rank = bits < 0 ? -magnitude : magnitude;
    int steps = 0;
    for (int stride = 128; stride; stride /= 2)
        if (rank >= thresholds[steps + stride]) steps += stride;
    arena[p.output + item] = (uchar)(magnitude >= p.limit ? p.overflow : p.lowest + steps);
}

typedef struct {
    Walk walk; /* through the input and the output */
    int width; /* the bytes of an element */
} Move;

KERNEL move(global uchar *arena, global const uchar *input, Move p) {
    if (get_global_id(0) >= (uint)p.walk.count) return;
    int2 at = locate(&p.walk, get_global_id(0)) * p.width;
    for (int i = 0; i < p.width; i++) arena[at.y + i] = input[at.x + i];
}

#endif
