#include <algorithm>
#include <cstdint>

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("ZeroOut")
    .Input("to_zero: int32")
    .Output("zeroed: int32")
    .SetShapeFn(UnchangedShape)
    .Doc("Zeroes all but the first element.");

class ZeroOutOp {
 public:
  void Compute(KernelContext& context) const {
    const Span<const int32_t> input = context.Input(0).flat<int32_t>();
    const Span<int32_t> output = context.Output(0).flat<int32_t>();
    std::fill(output.begin(), output.end(), 0);
    if (!input.empty()) output[0] = input[0];
  }
};

REGISTER_KERNEL_BUILDER(Name("ZeroOut").Device(XLA_DEVICE_CPU), ZeroOutOp);
