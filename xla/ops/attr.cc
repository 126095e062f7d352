#include "xla/ops/attr.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "xla/ops/api/tensor.h"
#include "xla/ops/op_error.h"

namespace xla {
namespace {

std::string Quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) {
    if (c == '\'' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + "'";
}

template <typename T>
std::string NumberText(T number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

template <typename T>
std::string ElementsText(const char* field, const std::string& bytes) {
  std::string text;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(T)) {
    T element;
    std::memcpy(&element, bytes.data() + offset, sizeof(T));
    text += std::string(" ") + field + ": " + NumberText(element);
  }
  return text;
}

// Shows the elements for the dtypes that a default can have.
std::string TensorText(const AttrItem& tensor) {
  std::string text = "{ dtype: " + DataTypeName(tensor.number) +
                     " tensor_shape: " + ShapeText(tensor.shape);
  switch (tensor.number) {
    case XLA_INT32:
      return text + ElementsText<int32_t>("int_val", tensor.bytes) + " }";
    case XLA_INT64:
      return text + ElementsText<int64_t>("int64_val", tensor.bytes) + " }";
    case XLA_FLOAT32:
      return text + ElementsText<float>("float_val", tensor.bytes) + " }";
    case XLA_FLOAT64:
      return text + ElementsText<double>("double_val", tensor.bytes) + " }";
  }
  return text + " }";
}

std::string ItemText(XLA_AttrKind kind, const AttrItem& item) {
  switch (kind) {
    case XLA_ATTR_STRING:
      return Quoted(item.bytes);
    case XLA_ATTR_INT:
      return NumberText(item.number);
    case XLA_ATTR_FLOAT:
      return NumberText(item.real());
    case XLA_ATTR_BOOL:
      return item.number ? "true" : "false";
    case XLA_ATTR_TYPE:
      return DataTypeName(item.number);
    case XLA_ATTR_SHAPE:
      return ShapeText(item.shape);
    case XLA_ATTR_TENSOR:
      break;
  }
  return TensorText(item);
}

std::string ItemsText(XLA_AttrKind kind, const std::vector<AttrItem>& items) {
  return Joined(items, ", ",
                [&](const AttrItem& item) { return ItemText(kind, item); });
}

std::string ValueText(const AttrDef& attr, const AttrValue& value) {
  const std::string items = ItemsText(attr.kind, value);
  return attr.is_list ? "[" + items + "]" : items;
}

}  // namespace

std::string DataTypeName(int64_t dtype) {
  return op::DataTypeName(static_cast<XLA_DataType>(dtype));
}

int64_t DataTypeSize(int64_t dtype) {
  constexpr int64_t kSizes[kDataTypeCount] = {
      1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16, sizeof(XLA_Text)};
  return kSizes[dtype];
}

AttrItem AttrItem::Float(double value) {
  AttrItem item;
  std::memcpy(&item.number, &value, sizeof(value));
  return item;
}

double AttrItem::real() const {
  double value;
  std::memcpy(&value, &number, sizeof(value));
  return value;
}

std::string KindName(XLA_AttrKind kind, bool is_list) {
  constexpr const char* kNames[] = {"string", "int",   "float", "bool",
                                    "type",   "shape", "tensor"};
  const std::string name = kNames[kind];
  return is_list ? "list(" + name + ")" : name;
}

std::string SpecText(const AttrDef& attr) {
  std::string text = attr.allowed.empty()
                         ? KindName(attr.kind)
                         : "{" + ItemsText(attr.kind, attr.allowed) + "}";
  if (attr.is_list) text = "list(" + text + ")";
  if (attr.minimum) text += " >= " + NumberText(*attr.minimum);
  if (attr.default_value) text += " = " + ValueText(attr, *attr.default_value);
  return attr.name + ": " + text;
}

std::string SpecText(const ArgDef& arg) {
  return arg.name + ": " +
         (arg.count_attr.empty() ? "" : arg.count_attr + " * ") +
         (arg.type_attr.empty() ? DataTypeName(arg.dtype) : arg.type_attr);
}

void CheckAttrValue(const AttrDef& attr, const AttrValue& value) {
  const auto refusal = [&](const std::string& demand, int32_t code) {
    return OpError("attr '" + attr.name + "' is " + ValueText(attr, value) +
                       ", but must " + demand,
                   code);
  };
  const int64_t measure = attr.is_list ? value.size() : value[0].number;
  if (attr.minimum && measure < *attr.minimum) {
    const std::string least = "at least " + NumberText(*attr.minimum);
    throw refusal(attr.is_list ? "have " + least + " items" : "be " + least,
                  XLA_INVALID_ARGUMENT);
  }
  const auto& allowed = attr.allowed;
  for (const AttrItem& item : value) {
    if (!allowed.empty() &&
        std::find(allowed.begin(), allowed.end(), item) == allowed.end()) {
      throw refusal(
          (attr.is_list ? "hold only " : "be one of ") +
              ItemsText(attr.kind, allowed),
          attr.kind == XLA_ATTR_TYPE ? kWrongType : XLA_INVALID_ARGUMENT);
    }
    if (std::any_of(item.shape.begin(), item.shape.end(),
                    [](int64_t size) { return size < 0; })) {
      throw refusal("have no negative size", XLA_INVALID_ARGUMENT);
    }
  }
}

std::string ShapeText(const std::vector<int64_t>& shape) {
  return "[" + Joined(shape, ", ", NumberText<int64_t>) + "]";
}

int64_t ByteCount(int64_t dtype, const std::vector<int64_t>& shape) {
  int64_t bytes = DataTypeSize(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return -1;
  }
  return bytes;
}

}  // namespace xla
