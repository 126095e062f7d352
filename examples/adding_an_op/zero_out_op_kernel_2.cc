#include <algorithm>

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("ZeroOut")
    .Attr("T: realnumbertype")
    .Input("to_zero: T")
    .Output("zeroed: T")
    .SetShapeFn(UnchangedShape)
    .Doc("Zeroes all but the first element, in any real dtype.");

template <typename T>
class ZeroOutOp {
 public:
  void Compute(KernelContext& context) const {
    const Span<const T> input = context.Input(0).flat<T>();
    const Span<T> output = context.Output(0).flat<T>();
    std::fill(output.begin(), output.end(), T{});
    if (!input.empty()) output[0] = input[0];
  }
};

#define REGISTER_KERNEL(T) \
  REGISTER_KERNEL_BUILDER(Name("ZeroOut").TypeConstraint<T>("T"), ZeroOutOp<T>);
XLA_CALL_REAL_NUMBER_TYPES(REGISTER_KERNEL)
