/* What all kernels share. The sources are built once for the 8-bit types, and once with FLOATS for float32.
 *
 * Every struct is a run of 32-bit fields that the host writes in order. Offsets and strides count elements.
 * Work-groups have GROUP items, so a launch can have more items than work.
 */
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define MOST_AXES 6

#ifdef FLOATS
typedef float Stored;
typedef float Value;
typedef float4 Value4;
#else
typedef uchar Stored;
typedef int Value;
typedef int4 Value4;
#endif

typedef struct {
    int mantissa, shift;
} Multiplier;

/* An output's zero point and clamp. `flip` is 128 for uint8 and 0 otherwise: a byte XOR it is an int8 value. */
typedef struct {
    int flip, zero;
    Value low, high;
} Range;

typedef struct {
    int size, out_size, taps, stride, dilation, before;
} Axis;

/* A tensor of rank 4 in either layout. */
typedef struct {
    int offset, image, row, column, channel;
} Image;

/* Steps through two tensors at once. The axes go from the innermost out. */
typedef struct {
    int count, rank, first_offset, second_offset;
    struct {
        int extent, first_stride, second_stride;
    } axes[MOST_AXES];
} Walk;

typedef struct {
    int left_shift, first_zero, second_zero;
    Multiplier first, second, output;
    Range range;
} Addition;

/* OpenCL leaves max(), min() and clamp() undefined for infinities and NaN, so they serve only integers here. */
static Value larger(Value a, Value b) { return b > a ? b : a; }

static int2 locate(const Walk *walk, uint index) {
    int2 at = (int2)(walk->first_offset, walk->second_offset);
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++) {
        if (axis < walk->rank) {
            uint extent = walk->axes[axis].extent;
            at += (int)(index % extent) * (int2)(walk->axes[axis].first_stride, walk->axes[axis].second_stride);
            index /= extent;
        }
    }
    return at;
}

/* An output pixel's column, row and image. */
static int3 split_pixel(uint pixel, Axis y, Axis x) {
    uint line = pixel / x.out_size;
    return (int3)(pixel % x.out_size, line % y.out_size, line / y.out_size);
}

static int pixel_offset(Image image, int3 at) {
    return image.offset + at.z * image.image + at.y * image.row + at.x * image.column;
}

static int tap_position(Axis axis, int position, int tap) {
    return position * axis.stride - axis.before + tap * axis.dilation;
}

#ifdef FLOATS

static Value value_of(Stored stored, int flip) { return stored; }

/* It keeps a NaN. */
static Stored finish(Value value, Range range) {
    return value < range.low ? range.low : value > range.high ? range.high : value;
}

static Stored add_values(Value first, Value second, const Addition *p) { return finish(first + second, p->range); }

#else

static Value value_of(Stored stored, int flip) { return as_char((uchar)(stored ^ flip)) + flip; }

static Stored finish(Value value, Range range) {
    return (Stored)(clamp(value, range.low - range.zero, range.high - range.zero) + range.zero);
}

static int wrapping_add(int a, int b) { return as_int(as_uint(a) + as_uint(b)); }

/* a * b / 2^31 with ties rounded up, where a and b are not both INT_MIN. */
static int high_multiply(int a, int b) { return (int)(((long)a * b + (1 << 30)) >> 31); }

/* The reference's two roundings. The left shift wraps. */
static int scale(int value, Multiplier by) {
    int product = high_multiply(as_int(as_uint(value) << max(by.shift, 0)), by.mantissa);
    int right = max(-by.shift, 0), mask = as_int((1u << right) - 1);
    return (product >> right) + ((product & mask) > (mask >> 1) + (product < 0));
}

static Stored add_values(Value first, Value second, const Addition *p) {
    int a = scale((first - p->first_zero) * (1 << p->left_shift), p->first);
    int b = scale((second - p->second_zero) * (1 << p->left_shift), p->second);
    return finish(scale(a + b, p->output), p->range);
}

#endif
