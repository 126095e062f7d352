// Includes Eigen, for the sources that are compiled once for each instruction
// set, which XLA_ISA names.

#ifndef XLA_RUNTIME_MATMUL_EIGEN_H_
#define XLA_RUNTIME_MATMUL_EIGEN_H_

// Each build has an Eigen of its own, or the linker would merge them.
#define XLA_PASTE(a, b) a##b
#define XLA_EIGEN_FOR(isa) XLA_PASTE(Eigen_, isa)
#define Eigen XLA_EIGEN_FOR(XLA_ISA)

// GCC 12 warns about its own AVX-512 intrinsics.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <Eigen/Core>

#endif  // XLA_RUNTIME_MATMUL_EIGEN_H_
