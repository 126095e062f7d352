#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("Fact")
    .Output("fact: string")
    .SetShapeFn(ScalarShape)
    .Doc("A fact about factorials.");

class FactOp {
 public:
  void Compute(KernelContext& context) const {
    context.Output(0).flat<String>()[0] = context.CopyString("0! == 1");
  }
};

REGISTER_KERNEL_BUILDER(Name("Fact"), FactOp);
