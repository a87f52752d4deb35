/* Every vector operator. A file that compiles them for one instruction set includes this once. */
#include "dense.h"
#include "depthwise.h"
#include "elementwise.h"
#include "gemv.h"
#include "lstm.h"
#include "reduce.h"
#include "resize.h"

#define VECTOR_ENTRY(name) name,
#define VECTOR_TABLE {ERT_VECTOR_KERNELS(VECTOR_ENTRY)}
