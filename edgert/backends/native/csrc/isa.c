/* The one table of instruction sets: what each provides, what it falls back to and whether this CPU runs it. */
#include "isa.h"

#include <string.h>

#define PORTABLE_FAMILIES(X) \
    X(portable, dense)       \
    X(portable, depthwise)   \
    X(portable, add)         \
    X(portable, lookup)      \
    X(portable, vectors)     \
    X(portable, pooling)

#if ERT_X86

#include <cpuid.h>

#define ISAS(X)                   \
    X(avx2, portable, has_avx2()) \
    X(avx512vnni, avx2, has_avx512vnni())

#define VECTOR_FAMILIES(X)   \
    X(avx2, dense)           \
    X(avx2, depthwise)       \
    X(avx2, add)             \
    X(avx2, lookup)          \
    X(avx2, pooling)         \
    X(avx2, vectors)         \
    X(avx512vnni, dense)     \
    X(avx512vnni, depthwise) \
    X(avx512vnni, add)       \
    X(avx512vnni, lookup)    \
    /* end of x86-64 */

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* `state` is the registers that the operating system must save. */
static bool has_features(unsigned state, unsigned leaf7_ebx, unsigned leaf7_ecx) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (!has_all(a, state) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
    return has_all(b, leaf7_ebx) && has_all(c, leaf7_ecx);
}

static bool has_avx2(void) { return has_features(0x06, bit_AVX2, 0); }

static bool has_avx512vnni(void) {
    unsigned foundation = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    return has_features(0xe6, bit_AVX2 | bit_BMI2 | foundation, bit_AVX512VNNI);
}

#elif ERT_ARM64

#define ISAS(X)             \
    X(neon, portable, true) \
    X(neondot, neon, has_dot_product())

#define VECTOR_FAMILIES(X) \
    X(neon, dense)         \
    X(neon, depthwise)     \
    X(neon, add)           \
    X(neon, lookup)        \
    X(neon, pooling)       \
    X(neondot, dense)      \
    X(neondot, depthwise)  \
    /* end of aarch64 */

#if defined(__linux__)
#include <sys/auxv.h>
static bool has_dot_product(void) { return getauxval(AT_HWCAP) & (1ul << 20); /* HWCAP_ASIMDDP */ }
#elif defined(__ARM_FEATURE_DOTPROD)
static bool has_dot_product(void) { return true; }
#else
static bool has_dot_product(void) { return false; }
#endif

#elif ERT_ARM32

#include <sys/auxv.h>

#define ISAS(X) X(neon32, portable, has_neon())

#define VECTOR_FAMILIES(X) \
    X(neon32, dense)       \
    X(neon32, depthwise)   \
    X(neon32, add)         \
    X(neon32, lookup)      \
    X(neon32, pooling)     \
    X(neon32, vectors)     \
    /* end of 32-bit Arm */

static bool has_neon(void) { return getauxval(AT_HWCAP) & (1ul << 12); /* HWCAP_NEON */ }

#else

#define ISAS(X)
#define VECTOR_FAMILIES(X)

#endif

#define DECLARE(isa, family) extern const struct ert_##family ert_##isa##_##family;
PORTABLE_FAMILIES(DECLARE)
VECTOR_FAMILIES(DECLARE)

#define NUMBER(isa, parent, runs) ISA_##isa,
enum { ISA_portable, ISAS(NUMBER) ISA_COUNT };

static struct {
    const char *name;
    bool runs;
    ert_isa table;
} isas[ISA_COUNT];

static void inherit(ert_isa *table, const ert_isa *parent) {
#define INHERIT(family) \
    if (!table->family) table->family = parent->family;
    ERT_FAMILIES(INHERIT)
}

void ert_init_isas(void) {
#define PROVIDE(isa, family) isas[ISA_##isa].table.family = &ert_##isa##_##family;
    PORTABLE_FAMILIES(PROVIDE)
    VECTOR_FAMILIES(PROVIDE)
    isas[ISA_portable].name = "portable";
    isas[ISA_portable].runs = true;
#define DESCRIBE(isa, parent, test)                           \
    isas[ISA_##isa].name = #isa;                              \
    isas[ISA_##isa].runs = isas[ISA_##parent].runs && (test); \
    inherit(&isas[ISA_##isa].table, &isas[ISA_##parent].table);
    ISAS(DESCRIBE)
    (void)inherit;
}

const char *ert_isa_name(int index) {
    for (int i = 0; i < ISA_COUNT; i++)
        if (isas[i].runs && index-- == 0) return isas[i].name;
    return NULL;
}

const ert_isa *ert_find_isa(const char *name) {
    for (int i = 0; i < ISA_COUNT; i++)
        if (isas[i].runs && !strcmp(isas[i].name, name)) return &isas[i].table;
    return NULL;
}
