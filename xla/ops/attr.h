// What an op declares about its attrs, inputs and outputs, and attrs' values.

#ifndef XLA_OPS_ATTR_H_
#define XLA_OPS_ATTR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "xla/ops/api/abi.h"

namespace xla {

inline constexpr int kDataTypeCount = XLA_STRING + 1;

// NumPy's name, or "string".
std::string DataTypeName(int64_t dtype);
int64_t DataTypeSize(int64_t dtype);

// An attr's value, or one item of a list.
struct AttrItem {
  static AttrItem Float(double value);
  double real() const;

  bool operator==(const AttrItem& other) const {
    return number == other.number && bytes == other.bytes &&
           shape == other.shape;
  }

  // An int, a bool, a type, the bits of a float, or a tensor's dtype.
  int64_t number = 0;
  std::string bytes = {};           // A string, or a tensor's elements.
  std::vector<int64_t> shape = {};  // A shape, or a tensor's.
};

// One item, unless the attr is a list.
using AttrValue = std::vector<AttrItem>;

struct AttrDef {
  std::string name;
  XLA_AttrKind kind = XLA_ATTR_INT;
  bool is_list = false;
  std::vector<AttrItem> allowed;   // Types or strings. Empty allows all.
  std::optional<int64_t> minimum;  // Of an int, or of a list's length.
  std::optional<AttrValue> default_value;
};

// An input or an output.
struct ArgDef {
  std::string name;
  XLA_DataType dtype = XLA_BOOL;  // Unless there is a `type_attr`.
  std::string type_attr;
  std::string count_attr;  // If it is a list.
};

// "int", or "list(int)".
std::string KindName(XLA_AttrKind kind, bool is_list = false);

// Specs, which spec_parser.h reads back.
std::string SpecText(const AttrDef& attr);
std::string SpecText(const ArgDef& arg);

// Throws an OpError that names the attr, the value and what is allowed.
void CheckAttrValue(const AttrDef& attr, const AttrValue& value);

// The texts that `spell` gives for the items, with a separator between them.
template <typename Items, typename Spell>
std::string Joined(const Items& items, const char* separator, Spell spell) {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text.append(before).append(spell(item));
    before = separator;
  }
  return text;
}

// "[2, 3]".
std::string ShapeText(const std::vector<int64_t>& shape);

// The bytes of an array, or -1 if a size is negative or they are too many.
int64_t ByteCount(int64_t dtype, const std::vector<int64_t>& shape);

}  // namespace xla

#endif  // XLA_OPS_ATTR_H_
