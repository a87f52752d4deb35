/* The dot-product instructions of ARMv8.2. */
#ifndef ERT_NEONDOT_H
#define ERT_NEONDOT_H

#include "../neon/neon.h"

#if defined(__ARM_FEATURE_DOTPROD)
#define ERT_NEONDOT_BEGIN
#define ERT_NEONDOT_END
#elif defined(__clang__)
#define ERT_NEONDOT_BEGIN ERT_TARGET_BEGIN("dotprod")
#define ERT_NEONDOT_END ERT_TARGET_END
#else
#define ERT_NEONDOT_BEGIN ERT_TARGET_BEGIN("arch=armv8.2-a+crypto+dotprod") /* a superset of any older -mcpu */
#define ERT_NEONDOT_END ERT_TARGET_END
#endif

#endif
