/* What the portable dense microkernel and its packer both know of a panel. */
#ifndef ERT_PORTABLE_LAYOUT_H
#define ERT_PORTABLE_LAYOUT_H

#include <stdint.h>

enum { PANEL_CHANNELS = 2 };

typedef struct {
    double real;
    int32_t bias, mantissa, shift, rounds_once;
} channel;

#endif
