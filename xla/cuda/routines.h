// Calls of cuBLAS, cuFFT and cuDNN, each of which is loaded on first use.
//
// The operands' data is on the GPU, and the output overlaps no input. Dense
// means in C order without gaps. The context must be current. All of these add
// their work to the device's stream, and throw an Error if they cannot.

#ifndef XLA_CUDA_ROUTINES_H_
#define XLA_CUDA_ROUTINES_H_

#include <cstdint>
#include <string>

#include "xla/cuda/device.h"
#include "xla/cuda/error.h"
#include "xla/runtime/routine.h"

namespace xla::cuda {

enum class Precision { kSingle, kDouble };

// lhs[..., m, k], rhs[..., k, n] and a dense out[..., m, n]. Each matrix is
// stored by rows or by columns, which do not overlap, and no stride is
// negative.
void MatMul(Device& device, Precision precision, bool is_complex,
            OperandReader operands);

enum class Transform { kForward, kInverse, kFromReal, kToReal };

// Dense and aligned to 16 bytes: in[..., length], which it may overwrite, and
// out[..., length]. The spectrum of n real points has n / 2 + 1. Nothing is
// scaled.
void Fourier(Device& device, Precision precision, Transform transform,
             OperandReader operands);

// Dense x[n, c, h, w] and filters[o, c, kh, kw]; four int64 scalars on the
// host, which are the two strides and the two dilations; and a dense
// out[n, o, oh, ow]. There is no padding, and x is no larger than is needed.
void Conv2d(Device& device, Precision precision, OperandReader operands);

// Throws unless a library's `status` is success.
inline void CheckLibrary(int status, int no_memory, const char* action) {
  if (status == 0) return;
  const std::string text =
      std::string(action) + " failed with status " + std::to_string(status);
  if (status == no_memory) throw OutOfMemory(text + ": the GPU is full");
  throw Error(text);
}

inline void Clear(Device& device, const Operand& dense, int64_t item_size) {
  Check(Driver().cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(dense.data), 0,
                                 dense.Count(dense.rank) * item_size,
                                 device.stream.Flush()),
        "clear an array");
}

}  // namespace xla::cuda

#endif  // XLA_CUDA_ROUTINES_H_
