#include <algorithm>
#include <cstdint>

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("ZeroOut")
    .Attr("preserve_index: int = 0")
    .Input("to_zero: int32")
    .Output("zeroed: int32")
    .SetShapeFn(UnchangedShape)
    .Doc("Zeroes all but the element at a flat index.");

class ZeroOutOp {
 public:
  explicit ZeroOutOp(const Attrs& attrs)
      : index_(attrs.GetAttr<int64_t>("preserve_index")) {
    OP_REQUIRES(index_ >= 0,
                InvalidArgument("need preserve_index >= 0, got ", index_));
  }

  void Compute(KernelContext& context) const {
    const Span<const int32_t> input = context.Input(0).flat<int32_t>();
    OP_REQUIRES(index_ < input.size(),
                InvalidArgument("preserve_index ", index_,
                                " is out of range for size ", input.size()));
    const Span<int32_t> output = context.Output(0).flat<int32_t>();
    std::fill(output.begin(), output.end(), 0);
    output[index_] = input[index_];
  }

 private:
  const int64_t index_;
};

REGISTER_KERNEL_BUILDER(Name("ZeroOut"), ZeroOutOp);
