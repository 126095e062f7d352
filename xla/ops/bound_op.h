// An op with its attrs and the ranks of its inputs, ready to run on any sizes.

#ifndef XLA_OPS_BOUND_OP_H_
#define XLA_OPS_BOUND_OP_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/op_context.h"
#include "xla/ops/op_library.h"
#include "xla/ops/shape_rule.h"

namespace xla {

// A kernel's state, made for one set of attrs.
class Kernel {
 public:
  // Throws an OpError if the kernel refuses the attrs.
  Kernel(const OpDef& op, const XLA_KernelDef& def, AttrValues attrs);

  const AttrValues& attrs() const { return attrs_; }
  void Compute(XLA_KernelContext* context) const {
    def_.compute(state_.get(), context);
  }

 private:
  const XLA_KernelDef& def_;
  const AttrValues attrs_;
  std::shared_ptr<void> state_;
};

// Any number of threads may use one.
class BoundOp {
 public:
  // Only an int, a float or a bool may be late. Throws an OpError, which names
  // the op, if an attr or a rank is refused, if no kernel serves the dtypes, or
  // if the outputs depend on a late attr.
  BoundOp(const OpDef& op, AttrValues attrs, std::vector<int32_t> input_ranks);

  const OpDef& op() const { return op_; }
  // With lists flattened.
  const std::vector<XLA_DataType>& input_types() const { return input_types_; }
  const std::vector<XLA_DataType>& output_types() const {
    return output_types_;
  }
  const ShapeRule& shapes() const { return shapes_; }
  int late_count() const { return late_.size(); }

  // The kernel, given AttrItem::number for each late attr. Makes it, and so may
  // throw an OpError, unless those are the same as last time.
  std::shared_ptr<const Kernel> KernelFor(
      const int64_t* late_values, XLA_Device device = XLA_DEVICE_CPU) const;

  // Whether a GPU kernel serves it, and the shape function sets every output.
  bool RunsOnGpu() const;

 private:
  std::vector<XLA_DataType> TypesOf(const std::vector<ArgDef>& args) const;
  int64_t NumberOf(const std::string& attr) const;
  const XLA_KernelDef* FindKernel(XLA_Device device) const;
  [[noreturn]] void RefuseDtypes() const;

  const OpDef& op_;
  const AttrValues attrs_;
  std::vector<int> late_;
  std::vector<XLA_DataType> input_types_, output_types_;
  ShapeRule shapes_;
  // By XLA_Device. The kernels are atomic, unless the constructor made them.
  const XLA_KernelDef* kernel_defs_[2];
  mutable std::shared_ptr<const Kernel> kernels_[2];
};

}  // namespace xla

#endif  // XLA_OPS_BOUND_OP_H_
