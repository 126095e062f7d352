// Two-dimensional convolution, as a matrix product whose left operand is the
// windows of the image, read where they lie.

#ifndef XLA_RUNTIME_CONV2D_H_
#define XLA_RUNTIME_CONV2D_H_

#include <cstdint>

#include "xla/runtime/context.h"

namespace xla {

// Routines (see routine.h) with the operands x[n, h, w, c], filters[kh, kw, c,
// o], the int64 geometry[2, 4] and out[n, oh, ow, o], which may have any
// strides. The geometry has a row for each spatial axis: the stride, the
// padding before, the filters' dilation and the input's. Only the padding may
// be less than 1. The padding after follows from the size of the output.
//
// They use NumThreads() threads, which changes no bit of the result, and leave
// the floating-point flags as they were.
extern "C" Status xla_conv2d_f32(Context* context, const void* data,
                                 const int64_t* operands);
extern "C" Status xla_conv2d_f64(Context* context, const void* data,
                                 const int64_t* operands);

}  // namespace xla

#endif  // XLA_RUNTIME_CONV2D_H_
