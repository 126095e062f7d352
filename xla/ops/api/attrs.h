// The values of an op's attrs, for its shape function and its kernels.
//
//   const int64_t index = attrs.GetAttr<int64_t>("preserve_index");
//   const std::vector<double> weights = attrs.GetAttrList<double>("weights");

#ifndef XLA_OPS_API_ATTRS_H_
#define XLA_OPS_API_ATTRS_H_

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/api/status.h"
#include "xla/ops/api/tensor.h"

namespace xla::op {

class Attrs {
 public:
  explicit Attrs(XLA_OpContext* context) : context_(context) {}

  // T is std::string, a signed integer that can hold the value, float or
  // double, bool, DataType, TensorShape or Tensor, as the attr is declared.
  template <typename T>
  T GetAttr(const char* name) const {
    XLA_AttrItem item;
    Fetch<T>(name, /*is_list=*/false, 0, item);
    return Convert<T>(name, item);
  }

  // For `list(T)`.
  template <typename T>
  std::vector<T> GetAttrList(const char* name) const {
    std::vector<T> values;
    XLA_AttrItem item;
    for (int64_t i = 0; i < Fetch<T>(name, /*is_list=*/true, i, item); ++i) {
      values.push_back(Convert<T>(name, item));
    }
    return values;
  }

 private:
  template <typename T>
  static constexpr XLA_AttrKind KindOf() {
    if (std::is_same_v<T, std::string>) return XLA_ATTR_STRING;
    if (std::is_same_v<T, bool>) return XLA_ATTR_BOOL;
    if (std::is_integral_v<T>) return XLA_ATTR_INT;
    if (std::is_floating_point_v<T>) return XLA_ATTR_FLOAT;
    if (std::is_same_v<T, DataType>) return XLA_ATTR_TYPE;
    return std::is_same_v<T, TensorShape> ? XLA_ATTR_SHAPE : XLA_ATTR_TENSOR;
  }

  template <typename T>
  int64_t Fetch(const char* name, bool is_list, int64_t index,
                XLA_AttrItem& item) const {
    const int64_t count =
        context_->attr(context_, name, KindOf<T>(), is_list, index, &item);
    internal::Succeeded(count >= 0);
    return count;
  }

  template <typename T>
  static T Convert(const char* name, const XLA_AttrItem& item) {
    if constexpr (KindOf<T>() == XLA_ATTR_STRING) {
      return T(item.text.data, item.text.size);
    } else if constexpr (KindOf<T>() == XLA_ATTR_FLOAT) {
      return static_cast<T>(item.real);
    } else if constexpr (KindOf<T>() == XLA_ATTR_SHAPE) {
      return Tensor(item.tensor).shape();
    } else if constexpr (KindOf<T>() == XLA_ATTR_TENSOR) {
      return Tensor(item.tensor);
    } else {
      static_assert(KindOf<T>() != XLA_ATTR_INT || std::is_signed_v<T>);
      const T value = static_cast<T>(item.integer);
      OP_REQUIRES(
          value == item.integer,
          InvalidArgument("attr '", name, "' is ", item.integer,
                          ", but must fit in ", 8 * sizeof(T), " bits"));
      return value;
    }
  }

  XLA_OpContext* context_;
};

}  // namespace xla::op

#endif  // XLA_OPS_API_ATTRS_H_
