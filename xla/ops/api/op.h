// Declares custom ops and registers their kernels. It is the one header that an
// op needs, and there is nothing to link. docs/adding_an_op.md is the tutorial.
//
//   REGISTER_OP("Negate").Input("x: float").Output("y: float")
//       .SetShapeFn(xla::op::UnchangedShape);
//
//   struct NegateOp {
//     void Compute(xla::op::KernelContext& c) const { ... }
//   };
//   REGISTER_KERNEL_BUILDER(Name("Negate").Device(XLA_DEVICE_CPU), NegateOp);
//
// Ops belong to the shared library that they are linked into, from any number
// of sources. Their specs are checked when it is loaded.

#ifndef XLA_OPS_API_OP_H_
#define XLA_OPS_API_OP_H_

#include <functional>
#include <list>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/api/op_kernel.h"
#include "xla/ops/api/shape_inference.h"

// At namespace scope, starts a chain of calls on an OpBuilder.
#define REGISTER_OP(name)      \
  XLA_OP_UNIQUE(__COUNTER__) = \
      ::xla::op::internal::TheRegistry().ops.emplace_back(name)

// At namespace scope. `builder` is a chain that starts with Name(op), and the
// other argument is the kernel's class.
#define REGISTER_KERNEL_BUILDER(builder, ...)                  \
  XLA_OP_UNIQUE(__COUNTER__) =                                 \
      ::xla::op::internal::TheRegistry().kernels.emplace_back( \
          ::xla::op::builder.Implementation<__VA_ARGS__>())

// Applies a macro to the C++ type of each dtype in `realnumbertype`.
#define XLA_CALL_REAL_NUMBER_TYPES(m)                               \
  m(int8_t) m(int16_t) m(int32_t) m(int64_t) m(uint8_t) m(uint16_t) \
      m(uint32_t) m(uint64_t) m(::xla::op::Half) m(float) m(double)

#define XLA_OP_UNIQUE(number) XLA_OP_UNIQUE_EXPANDED(number)
#define XLA_OP_UNIQUE_EXPANDED(number) \
  [[maybe_unused]] static const auto& xla_op_registration_##number

namespace xla::op {
namespace internal {

// Strings in the form that the C interface takes.
class Specs {
 public:
  Specs() = default;
  Specs(Specs&&) = default;  // A copy would point into the original.

  const char* Add(std::string text) {
    return pointers_.emplace_back(texts_.emplace_back(std::move(text)).c_str());
  }
  XLA_Specs raw() const { return {pointers_.data(), pointers_.size()}; }

 private:
  std::list<std::string> texts_;
  std::vector<const char*> pointers_;
};

}  // namespace internal

class OpBuilder {
 public:
  // In CamelCase. Python's name for the op is in snake_case.
  explicit OpBuilder(std::string name) : name_(std::move(name)) {}

  // `name: dtype`, `name: T` or `name: N * T`.
  OpBuilder& Input(std::string spec) { return Add(inputs_, std::move(spec)); }
  OpBuilder& Output(std::string spec) { return Add(outputs_, std::move(spec)); }
  // `name: kind [>= minimum] [= default]`.
  OpBuilder& Attr(std::string spec) { return Add(attrs_, std::move(spec)); }

  OpBuilder& Doc(std::string text) {
    doc_ = std::move(text);
    return *this;
  }

  OpBuilder& SetShapeFn(std::function<void(ShapeContext&)> function) {
    shape_function_ = std::move(function);
    return *this;
  }

  // For an op with side effects, or whose outputs depend on more than its
  // inputs and attrs. Compiled code may be undone and run again in Python, so
  // such an op is always called from Python.
  OpBuilder& SetIsStateful() {
    is_stateful_ = true;
    return *this;
  }

  XLA_OpDef raw() {
    return {name_.c_str(), doc_.c_str(), inputs_.raw(), outputs_.raw(),
            attrs_.raw(),  is_stateful_, InferShapes,   &shape_function_};
  }

 private:
  static void InferShapes(void* closure, XLA_ShapeContext* raw) {
    const auto& function = *static_cast<decltype(shape_function_)*>(closure);
    ShapeContext context(raw);
    if (function) internal::Guarded(&raw->op, [&] { function(context); });
  }

  OpBuilder& Add(internal::Specs& specs, std::string spec) {
    specs.Add(std::move(spec));
    return *this;
  }

  std::string name_, doc_;
  internal::Specs inputs_, outputs_, attrs_;
  std::function<void(ShapeContext&)> shape_function_;
  bool is_stateful_ = false;
};

// Says which calls a kernel serves.
class Name {
 public:
  explicit Name(std::string op) { raw_.op = texts_.Add(std::move(op)); }

  // The default is XLA_DEVICE_CPU.
  Name&& Device(XLA_Device device) && {
    raw_.device = device;
    return std::move(*this);
  }

  // Only calls in which the type attr is T.
  template <typename T>
  Name&& TypeConstraint(std::string attr) && {
    constraints_.push_back({texts_.Add(std::move(attr)), DataTypeOf<T>()});
    raw_.constraints = constraints_.data();
    raw_.constraint_count = constraints_.size();
    return std::move(*this);
  }

  template <typename Kernel>
  Name&& Implementation() && {
    raw_.create = Create<Kernel>;
    raw_.compute = [](const void* kernel, XLA_KernelContext* raw) {
      KernelContext context(raw);
      internal::Guarded(&raw->op, [&] {
        static_cast<const Kernel*>(kernel)->Compute(context);
      });
    };
    raw_.destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
    return std::move(*this);
  }

  const XLA_KernelDef& raw() const { return raw_; }

 private:
  template <typename Kernel>
  static void* Create(XLA_OpContext* raw) {
    Kernel* kernel = nullptr;
    internal::Guarded(raw, [&] {
      if constexpr (std::is_constructible_v<Kernel, const Attrs&>) {
        kernel = new Kernel(Attrs(raw));
      } else {
        kernel = new Kernel();
      }
    });
    return kernel;
  }

  internal::Specs texts_;
  std::vector<XLA_TypeConstraint> constraints_;
  XLA_KernelDef raw_ = {};
};

namespace internal {

struct Registry {
  const XLA_OpLibrary* Export() {
    std::call_once(exported, [&] {
      for (OpBuilder& op : ops) raw_ops.push_back(op.raw());
      for (const Name& kernel : kernels) raw_kernels.push_back(kernel.raw());
      library = {XLA_OP_ABI_VERSION, raw_ops.data(), raw_ops.size(),
                 raw_kernels.data(), raw_kernels.size()};
    });
    return &library;
  }

  std::list<OpBuilder> ops;
  std::list<Name> kernels;
  std::once_flag exported;
  std::vector<XLA_OpDef> raw_ops;
  std::vector<XLA_KernelDef> raw_kernels;
  XLA_OpLibrary library = {};
};

// Hidden, or the dynamic linker would give all libraries one registry. Never
// destroyed, because daemon threads may call ops during the exit.
[[gnu::visibility("hidden")]] inline Registry& TheRegistry() {
  static Registry* const registry = new Registry;
  return *registry;
}

}  // namespace internal
}  // namespace xla::op

extern "C" [[gnu::visibility("default"), gnu::used]] inline const XLA_OpLibrary*
XLA_GetOpLibrary() {
  return xla::op::internal::TheRegistry().Export();
}

#endif  // XLA_OPS_API_OP_H_
