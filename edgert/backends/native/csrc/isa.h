/* The instruction sets, each a table of microkernel families.
 *
 * To give ISA a family, define `const struct ert_FAMILY ert_ISA_FAMILY` in a file of its own and list the pair in
 * isa.c; a family that an instruction set lacks comes from its parent. Every file is compiled everywhere with the same
 * flags, so such a file wraps itself in `#if ERT_X86` (or another of the three), includes its headers, and puts its
 * functions between ERT_TARGET_BEGIN("avx2") and ERT_TARGET_END.
 */
#ifndef ERT_ISA_H
#define ERT_ISA_H

#include <stdbool.h>

#if defined(__x86_64__)
#define ERT_X86 1
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define ERT_ARM64 1
#elif defined(__arm__) && defined(__ARM_FP) && defined(__linux__) && !defined(__ARMEB__)
#define ERT_ARM32 1
#endif

#define ERT_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define ERT_TARGET_BEGIN(features) \
    ERT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define ERT_TARGET_END ERT_PRAGMA(clang attribute pop)
#else
#define ERT_TARGET_BEGIN(features) ERT_PRAGMA(GCC push_options) ERT_PRAGMA(GCC target(features))
#define ERT_TARGET_END ERT_PRAGMA(GCC pop_options)
#endif

/* Each is a `struct ert_FAMILY`, defined in the header of its name. The portable set has them all. */
#define ERT_FAMILIES(X) \
    X(dense)            \
    X(depthwise)        \
    X(add)              \
    X(lookup)           \
    X(vectors)          \
    X(pooling)

typedef struct {
#define ERT_MEMBER(family) const struct ert_##family *family;
    ERT_FAMILIES(ERT_MEMBER)
#undef ERT_MEMBER
} ert_isa;

/* Fills the tables; call it once, before the rest. */
void ert_init_isas(void);

/* The name of the index-th set that this CPU runs, slowest first; NULL past the last. */
const char *ert_isa_name(int index);

/* NULL unless this CPU runs it. */
const ert_isa *ert_find_isa(const char *name);

#endif
