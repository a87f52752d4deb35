/* The kernels that are written once over vectors. A file that compiles them for one instruction set includes this, and
 * lists the ones that it wants. */
#include "dense.h"
#include "depthwise.h"
#include "elementwise.h"
#include "gemv.h"
#include "lstm.h"
#include "reduce.h"
#include "resize.h"
