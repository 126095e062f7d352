// The op, and its kernel for the CPU. cuda_op_kernel.cu.cc has that for the
// GPU.

#include <cstdint>

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("AddOne")
    .Input("input: int32")
    .Output("output: int32")
    .SetShapeFn(UnchangedShape)
    .Doc("Adds 1 to every element.");

class AddOneOp {
 public:
  void Compute(KernelContext& context) const {
    const Span<const int32_t> input = context.Input(0).flat<int32_t>();
    const Span<int32_t> output = context.Output(0).flat<int32_t>();
    // Unsigned, so that the largest int32 wraps as it does in NumPy.
    for (int64_t i = 0; i < input.size(); ++i) output[i] = input[i] + 1u;
  }
};

REGISTER_KERNEL_BUILDER(Name("AddOne").Device(XLA_DEVICE_CPU), AddOneOp);
