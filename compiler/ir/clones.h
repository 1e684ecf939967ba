/* Marks a function that is compiled once for each level of the processor's vector instructions. */
#pragma once

#if defined(__x86_64__) && defined(__gnu_linux__) && !defined(__clang__)
#define TLY_CLONED __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define TLY_CLONED
#endif
