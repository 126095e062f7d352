// Matrix products on Intel's MKL, in builds with --config=mkl.
//
// MKL is linked without its threading layer, so it brings no OpenMP into the
// process, and has no thread count to set. The threaded functions give tiles of
// the output to numfuse's own pool.
//
// They mean what their namesakes in matmul.h do, except that the bits of a
// result may depend on the thread count. Those namesakes stand in for operands
// that BLAS cannot describe, and while --xla_cpu_max_isa is below the host's
// instruction set: MKL's own cap can be set only once in a process.

#ifndef XLA_RUNTIME_MKL_MATMUL_H_
#define XLA_RUNTIME_MKL_MATMUL_H_

#include "xla/runtime/matmul.h"

namespace xla {

extern "C" MatMulRoutine xla_matmul_f32_mkl, xla_matmul_rows_f32_mkl,
    xla_matmul_f64_mkl, xla_matmul_rows_f64_mkl;
extern "C" MatMulFunction<float> __xla_cpu_runtime_MKLMatMulF32,
    __xla_cpu_runtime_MKLSingleThreadedMatMulF32;
extern "C" MatMulFunction<double> __xla_cpu_runtime_MKLMatMulF64,
    __xla_cpu_runtime_MKLSingleThreadedMatMulF64;

}  // namespace xla

#endif  // XLA_RUNTIME_MKL_MATMUL_H_
