#include "xla/ops/bound_op.h"

#include <algorithm>
#include <string>
#include <utility>

#include "xla/ops/op_error.h"
#include "xla/runtime/fp_scope.h"

namespace xla {
namespace {

// Tensors in one list, so that a wild count is refused before it is allocated.
constexpr int64_t kMaxListLength = 1 << 20;

class CreateCall : public OpCall {
 public:
  using OpCall::OpCall;
  XLA_OpContext* raw() { return &handle_.raw; }

 private:
  Handle<XLA_OpContext> handle_{this, Functions()};
};

std::vector<XLA_TypeConstraint> ConstraintsOf(const XLA_KernelDef& kernel) {
  return {kernel.constraints, kernel.constraints + kernel.constraint_count};
}

std::string ConstraintsText(
    const std::vector<XLA_TypeConstraint>& constraints) {
  return Joined(constraints, " and ", [](const XLA_TypeConstraint& constraint) {
    return constraint.attr + ("=" + DataTypeName(constraint.dtype));
  });
}

}  // namespace

Kernel::Kernel(const OpDef& op, const XLA_KernelDef& def, AttrValues attrs)
    : def_(def), attrs_(std::move(attrs)) {
  CreateCall call(op, attrs_);
  void* const state = def.create ? def.create(call.raw()) : nullptr;
  state_.reset(state, [destroy = def.destroy](void* state) {
    if (state != nullptr && destroy != nullptr) destroy(state);
  });
  call.ThrowIfFailed();
}

BoundOp::BoundOp(const OpDef& op, AttrValues attrs,
                 std::vector<int32_t> input_ranks)
    : op_(op), attrs_(std::move(attrs)) {
  const FpScope keeps_arithmetic;
  Concerning(op.name, [&] {
    for (size_t i = 0; i < attrs_.size(); ++i) {
      if (attrs_[i]) {
        CheckAttrValue(op.attrs[i], *attrs_[i]);
      } else {
        late_.push_back(i);
      }
    }
    input_types_ = TypesOf(op.inputs);
    output_types_ = TypesOf(op.outputs);
    for (const XLA_Device device : {XLA_DEVICE_CPU, XLA_DEVICE_GPU}) {
      kernel_defs_[device] = FindKernel(device);
    }
    const XLA_KernelDef* const for_cpu = kernel_defs_[XLA_DEVICE_CPU];
    if (for_cpu == nullptr) RefuseDtypes();
    shapes_ = InferShapes(op, attrs_, input_ranks, output_types_.size());
    if (late_.empty()) {
      kernels_[XLA_DEVICE_CPU] = std::make_shared<Kernel>(op, *for_cpu, attrs_);
    }
  });
}

std::shared_ptr<const Kernel> BoundOp::KernelFor(const int64_t* late_values,
                                                 XLA_Device device) const {
  if (late_.empty() && device == XLA_DEVICE_CPU) return kernels_[device];
  std::shared_ptr<const Kernel> kernel = std::atomic_load(&kernels_[device]);
  const auto is_same = [&](int attr, int64_t value) {
    return kernel->attrs()[attr]->front().number == value;
  };
  if (kernel && std::equal(late_.begin(), late_.end(), late_values, is_same)) {
    return kernel;
  }
  AttrValues attrs = attrs_;
  for (const int attr : late_) {
    CheckAttrValue(op_.attrs[attr],
                   attrs[attr].emplace(1, AttrItem{*late_values++}));
  }
  kernel =
      std::make_shared<Kernel>(op_, *kernel_defs_[device], std::move(attrs));
  std::atomic_store(&kernels_[device], kernel);
  return kernel;
}

bool BoundOp::RunsOnGpu() const {
  const auto is_open = [](const OutputShape& shape) {
    return shape.is_left_to_kernel();
  };
  return kernel_defs_[XLA_DEVICE_GPU] != nullptr &&
         std::none_of(shapes_.outputs.begin(), shapes_.outputs.end(), is_open);
}

int64_t BoundOp::NumberOf(const std::string& attr) const {
  return KnownValue(op_, attrs_, op_.FindAttr(attr))[0].number;
}

std::vector<XLA_DataType> BoundOp::TypesOf(
    const std::vector<ArgDef>& args) const {
  std::vector<XLA_DataType> types;
  for (const ArgDef& arg : args) {
    const int64_t count = arg.count_attr.empty() ? 1 : NumberOf(arg.count_attr);
    if (count < 0 || count > kMaxListLength) {
      throw OpError("attr '" + arg.count_attr + "' is " +
                    std::to_string(count) + ", but the length of '" + arg.name +
                    "' must be from 0 to " + std::to_string(kMaxListLength));
    }
    types.insert(types.end(), count,
                 arg.type_attr.empty()
                     ? arg.dtype
                     : static_cast<XLA_DataType>(NumberOf(arg.type_attr)));
  }
  return types;
}

const XLA_KernelDef* BoundOp::FindKernel(XLA_Device device) const {
  for (const XLA_KernelDef* kernel : op_.kernels) {
    bool serves = kernel->device == device;
    for (const auto& [attr, dtype] : ConstraintsOf(*kernel)) {
      serves = serves && dtype == NumberOf(attr);
    }
    if (serves) return kernel;
  }
  return nullptr;
}

void BoundOp::RefuseDtypes() const {
  std::vector<XLA_TypeConstraint> wanted;
  std::string offered;
  for (const XLA_KernelDef* kernel : op_.kernels) {
    if (kernel->device != XLA_DEVICE_CPU) continue;
    wanted = ConstraintsOf(*kernel);
    offered += (offered.empty() ? "" : ", ") + ConstraintsText(wanted);
    for (auto& [attr, dtype] : wanted) dtype = NumberOf(attr);
  }
  if (offered.empty())
    throw OpError("there is no CPU kernel", XLA_UNIMPLEMENTED);
  throw OpError("there is no CPU kernel for " + ConstraintsText(wanted) +
                    ", only for " + offered,
                kWrongType);
}

}  // namespace xla
