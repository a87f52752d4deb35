/* CONV_2D and FULLY_CONNECTED: gathers patches of input into scratch and hands them to the dense microkernels.
 * `convolution.py` sizes the scratch for the same three ways of gathering. */
#include "../core/window.h"
#include "../isa/dense.h"
#include "../isa/lookup.h"
#include "../records/convolution.h"

_Static_assert(ERT_PATCH_SLACK >= ERT_MAX_DEPTH_UNIT * sizeof(int16_t), "a segment is read up to its next unit");

enum { SHORT_LINE = 128 };

typedef struct {
    const ert_call *call;
    const ert_conv_params *params;
    const ert_tiling *tiling;
    int32_t element;  /* bytes of a gathered value */
    int32_t capacity; /* values that the scratch holds */
    int32_t flip;     /* takes a stored byte to the patch's form */
    ert_range channels;
    ert_product product;
} conv;

static void gather(const conv *c, uint8_t *to, const uint8_t *from, int32_t count) {
    const ert_isa *isa = c->call->isa;
    if (c->element == 2)
        isa->dense->widen((ert_int16 *)to, from, (size_t)count, c->flip, c->params->filter.quantization.input_zero);
    else if (c->flip)
        isa->lookup->flip(to, from, (size_t)count);
    else
        memcpy(to, from, (size_t)count);
}

static void pad(const conv *c, uint8_t *to, int32_t count) {
    const ert_quantization *q = &c->params->filter.quantization;
    if (count) memset(to, c->element == 2 ? 0 : q->input_zero ^ q->flip ^ c->flip, (size_t)count * c->element);
}

static void gather_planes(const conv *c, uint8_t *to, const uint8_t *from, int32_t pixels, int32_t depth) {
    const ert_window *w = &c->params->window;
    size_t plane = (size_t)w->y.size * w->x.size;
    int32_t flip = c->flip, zero = c->params->filter.quantization.input_zero;
    for (int32_t k = 0; k < depth; k++, from += plane) {
        if (c->element == 2) {
            ert_int16 *wide = (ert_int16 *)to + k;
            for (int32_t x = 0; x < pixels; x++, wide += depth) *wide = (int16_t)(ert_signed(from[x], flip) - zero);
        } else {
            uint8_t *narrow = to + k;
            for (int32_t x = 0; x < pixels; x++, narrow += depth) *narrow = (uint8_t)(from[x] ^ flip);
        }
    }
}

/* Gathers a group's channels of pixels [x, x + count) of a line, any of which may be padding, and returns the end.
 * With groups, the count is 1. */
static uint8_t *gather_pixels(const conv *c, uint8_t *to, int32_t image, int32_t line, int32_t x, int32_t count,
                              int32_t group) {
    const ert_window *w = &c->params->window;
    const ert_rows *input = &c->call->operands[0];
    int32_t depth = c->params->filter.groups == 1 ? w->channels : w->channels / c->params->filter.groups;
    size_t pixel_bytes = (size_t)depth * c->element;
    int32_t before = ert_inside(&w->y, line) ? ert_clamp(-x, 0, count) : count;
    int32_t inside = ert_clamp(w->x.size - x - before, 0, count - before);
    pad(c, to, before * depth);
    if (inside && c->params->channels_first) {
        size_t plane = (size_t)image * w->channels + (size_t)group * depth;
        const uint8_t *from = input->data + (plane * w->y.size + line) * w->x.size + (x + before);
        gather_planes(c, to + before * pixel_bytes, from, inside, depth);
    } else if (inside) {
        const uint8_t *row = ert_row(input, image * w->y.size + line);
        gather(c, to + before * pixel_bytes, row + (x + before) * w->channels + group * depth, inside * depth);
    }
    pad(c, to + (before + inside) * pixel_bytes, (count - before - inside) * depth);
    return to + count * pixel_bytes;
}

static void multiply(conv *c, uint8_t *output, int32_t group) {
    const ert_filter_params *f = &c->params->filter;
    int32_t first_panel = 0, first_channel = c->channels.start;
    if (first_channel) first_panel = first_channel / c->tiling->panel_channels;
    if (group) {
        first_panel += group * ert_divide_up(f->channels / f->groups, c->tiling->panel_channels);
        first_channel += group * (f->channels / f->groups);
    }
    c->product.panels = (const uint8_t *)c->tiling + ERT_TILING_BYTES + (size_t)first_panel * c->tiling->panel_bytes;
    c->product.output = output + first_channel;
    c->call->isa->dense->multiply(&c->product);
}

/* How many of `wanted` pixels to take when only `room` fit. */
static int32_t portion(const conv *c, int32_t wanted, int32_t room) {
    if (wanted <= room) return wanted;
    int32_t tile = c->tiling->tile_pixels;
    return ert_tile_height(wanted, room > tile ? room - room % tile : room);
}

static void run_pointwise(conv *c, ert_range pixels) {
    const ert_rows *input = &c->call->operands[0], *output = &c->call->operands[1];
    int32_t depth = c->params->filter.depth, channels = c->params->filter.channels;
    bool in_place = c->element == 1 && !c->flip && c->product.depth == depth;
    c->product.pixel_stride = (size_t)depth * c->element;
    for (int32_t pixel = pixels.start, count; pixel < pixels.stop; pixel += count) {
        int32_t readable = (pixels.stop - pixel) * depth, writable = (pixels.stop - pixel) * channels;
        const uint8_t *from = ert_span(input, pixel * depth, &readable);
        uint8_t *to = ert_span(output, pixel * channels, &writable);
        /* A short step usually goes in one piece, and should not wait for three divisions to find that out. */
        count = pixels.stop - pixel;
        if (readable < count * depth || writable < count * channels || (!in_place && readable > c->capacity))
            count = portion(c, ert_min(readable / depth, writable / channels), in_place ? count : c->capacity / depth);
        if (in_place)
            c->product.patch = from;
        else
            gather(c, c->call->scratch, from, count * depth);
        c->product.pixels = c->product.columns = count;
        multiply(c, to, 0);
    }
}

/* Some output pixels of one image: whole rows, or a piece of one. */
typedef struct {
    int32_t image, y, x, rows, columns;
    uint8_t *output;
} block;

/* How many gathered lines apart the windows of neighbouring output rows start. */
static int32_t line_step(const ert_axis *y) { return y->dilation == 1 ? ert_min(y->stride, y->kernel) : y->kernel; }

/* The lines under one output row. They have the same margins, so short ones are padded all at once. */
static void gather_short_lines(const conv *c, const block *b, int32_t width) {
    const ert_window *w = &c->params->window;
    const ert_rows *input = &c->call->operands[0];
    int32_t x = ert_tap(&w->x, b->x, 0), before = ert_clamp(-x, 0, width);
    int32_t count = ert_clamp(w->x.size - x - before, 0, width - before) * w->channels;
    uint8_t *to = c->call->scratch + before * w->channels * c->element;
    pad(c, c->call->scratch, w->y.kernel * width * w->channels);
    for (int32_t k = 0; count && k < w->y.kernel; k++, to += width * w->channels * c->element) {
        int32_t line = ert_tap(&w->y, b->y, k);
        if (ert_inside(&w->y, line))
            gather(c, to, ert_row(input, b->image * w->y.size + line) + (x + before) * w->channels, count);
    }
}

static void run_lines(conv *c, const block *b) {
    const ert_window *w = &c->params->window;
    int32_t width = (b->columns - 1) * w->x.stride + w->x.kernel, step = line_step(&w->y);
    uint8_t *to = c->call->scratch;
    bool is_short = b->rows == 1 && width * w->channels <= SHORT_LINE && !c->params->channels_first;
    if (is_short) gather_short_lines(c, b, width);
    for (int32_t row = 0; !is_short && row < b->rows; row++)
        for (int32_t k = row ? w->y.kernel - step : 0; k < w->y.kernel; k++)
            to = gather_pixels(c, to, b->image, ert_tap(&w->y, b->y + row, k), ert_tap(&w->x, b->x, 0), width, 0);
    size_t pixel_bytes = (size_t)w->channels * c->element;
    c->product.pixel_stride = w->x.stride * pixel_bytes;
    c->product.segment_stride = width * pixel_bytes;
    c->product.row_stride = step * c->product.segment_stride;
    multiply(c, b->output, 0);
}

static void run_windows(conv *c, const block *b) {
    const ert_window *w = &c->params->window;
    const ert_filter_params *f = &c->params->filter;
    c->product.segment_stride = (size_t)f->depth * c->element;
    c->product.pixel_stride = f->segments * c->product.segment_stride;
    for (int32_t group = 0; group < f->groups; group++) {
        uint8_t *to = c->call->scratch;
        for (int32_t x = b->x; x < b->x + b->columns; x++)
            for (int32_t ky = 0; ky < w->y.kernel; ky++)
                for (int32_t kx = 0; kx < w->x.kernel; kx++)
                    to = gather_pixels(c, to, b->image, ert_tap(&w->y, b->y, ky), ert_tap(&w->x, x, kx), 1, group);
        multiply(c, b->output, group);
    }
}

static void run_windowed(conv *c, ert_range pixels) {
    const ert_window *w = &c->params->window;
    const ert_filter_params *f = &c->params->filter;
    const ert_rows *output = &c->call->operands[1];
    bool by_lines = c->params->gathering == ERT_GATHER_LINES;
    int32_t width = w->x.out_size, most_rows = 1, most_columns;
    if (by_lines) {
        int32_t room = c->capacity / w->channels;
        most_columns = (room / w->y.kernel - w->x.kernel) / w->x.stride + 1;
        if (most_columns >= width)
            most_rows += (room / ((width - 1) * w->x.stride + w->x.kernel) - w->y.kernel) / line_step(&w->y);
    } else {
        most_columns = c->capacity / (f->segments * f->depth);
    }
    for (int32_t pixel = pixels.start; pixel < pixels.stop; pixel += c->product.pixels) {
        int32_t row = pixel / width, left = pixels.stop - pixel;
        block b = {row / w->y.out_size, row % w->y.out_size, pixel % width, 1, 0, NULL};
        b.columns = portion(c, ert_min(width - b.x, left), most_columns);
        b.output = ert_row(output, row) + b.x * f->channels;
        if (b.columns == width) {
            int32_t adjacent = ert_min(w->y.out_size - b.y, ert_rows_before_wrap(output, row));
            b.rows = ert_tile_height(ert_min(left / width, adjacent), most_rows);
        }
        c->product.pixels = b.rows * b.columns;
        c->product.columns = b.columns;
        (by_lines ? run_lines : run_windows)(c, &b);
    }
}

void ert_conv(const ert_call *call) {
    const ert_conv_params *params = call->params;
    const ert_filter_params *f = &params->filter;
    const ert_tiling *tiling = call->constants[0];
    int32_t element = tiling->form == ERT_PATCH_INT16 ? 2 : 1, width = params->window.x.out_size;
    /* Field by field, since an initializer clears the struct with an instruction that is slow to start. */
    conv c;
    c.call = call;
    c.params = params;
    c.tiling = c.product.tiling = tiling;
    c.element = element;
    c.capacity = (int32_t)(call->scratch_bytes - ERT_PATCH_SLACK) >> (element - 1);
    c.flip = f->quantization.flip ^ (tiling->form == ERT_PATCH_UINT8 ? 0x80 : 0);
    c.channels = (ert_range){0, f->groups == 1 ? f->channels : f->channels / f->groups};
    c.product.quantization = &f->quantization;
    c.product.patch = call->scratch;
    c.product.row_stride = c.product.segment_stride = 0;
    c.product.segments = f->segments;
    c.product.depth = (f->depth + tiling->depth_unit - 1) & -tiling->depth_unit;
    c.product.output_stride = (size_t)f->channels;
    ert_range pixels = {call->start * width, call->stop * width};
    if (call->parts > 1) {
        /* Dividing a few pixels would leave every thread with short tiles and all the weights to read. */
        bool few_pixels = pixels.stop - pixels.start < 3 * tiling->tile_pixels * call->parts;
        if (few_pixels && c.channels.stop >= 2 * tiling->panel_channels * call->parts)
            c.channels = ert_share(call, c.channels.stop, tiling->panel_channels);
        else
            pixels = ert_share_of_step(call, width, 1);
    }
    c.product.channels = c.channels.stop - c.channels.start;
    (params->gathering == ERT_GATHER_POINTWISE ? run_pointwise : run_windowed)(&c, pixels);
}
