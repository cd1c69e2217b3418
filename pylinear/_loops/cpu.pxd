# Compiler builtins. Each is a hint only, and vanishes where the compiler lacks it.
cdef extern from *:
    """
    #if defined(__GNUC__)
    #define PYLINEAR_PREFETCH(address) __builtin_prefetch(address)
    #else
    #define PYLINEAR_PREFETCH(address) ((void)0)
    #endif

    #include <limits.h>  /* which defines __GLIBC__ */
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    #define PYLINEAR_DISPATCHED __attribute__((target_clones("avx2", "default"), flatten))
    #else
    #define PYLINEAR_DISPATCHED
    #if defined(__x86_64__) || defined(_M_X64)
    #define PYLINEAR_NEEDS_AVX2_MODULES  /* build.py compiles the whole module a second time */
    #endif
    #endif
    """
    void prefetch "PYLINEAR_PREFETCH"(const void *address) noexcept nogil

    # As a return type: void, and the function is also built for AVX2 and chosen at load time.
    ctypedef void dispatched "PYLINEAR_DISPATCHED void"
