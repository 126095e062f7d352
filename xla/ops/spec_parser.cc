#include "xla/ops/spec_parser.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include "xla/ops/op_error.h"

namespace xla {
namespace {

// A default tensor repeats its last element, so a short spec could otherwise
// ask for any amount of memory.
constexpr int64_t kMaxDefaultTensorBytes = 1 << 16;

bool IsLetter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
bool IsWordPart(char c) {
  return IsLetter(c) || c == '_' || (c >= '0' && c <= '9');
}

// By NumPy's name or TensorFlow's, either of which may be as in DT_INT32.
std::optional<XLA_DataType> FindDataType(std::string name) {
  if (name.rfind("DT_", 0) == 0) {
    name.erase(0, 3);
    for (char& c : name) c = IsLetter(c) ? c | 0x20 : c;
  }
  if (name == "half") return XLA_FLOAT16;
  if (name == "float") return XLA_FLOAT32;
  if (name == "double") return XLA_FLOAT64;
  for (int dtype = 0; dtype < kDataTypeCount; ++dtype) {
    if (name == DataTypeName(dtype)) return static_cast<XLA_DataType>(dtype);
  }
  return std::nullopt;
}

// Each method passes over the blanks after what it reads.
class Parser {
 public:
  explicit Parser(std::string_view spec) : spec_(spec), rest_(spec) { Skip(0); }

  AttrDef Attr() {
    AttrDef attr;
    attr.name = Word("a name");
    Expect(":");
    if ((attr.is_list = Accept("list"))) Expect("(");
    Kind(attr);
    if (attr.is_list) Expect(")");
    if ((attr.is_list || attr.kind == XLA_ATTR_INT) && Accept(">=")) {
      attr.minimum = Number<int64_t>("an integer");
    }
    if (Accept("=")) attr.default_value = Value(attr);
    ExpectEnd();
    if (attr.default_value) CheckAttrValue(attr, *attr.default_value);
    return attr;
  }

  ArgDef Arg() {
    ArgDef arg;
    arg.name = Word("a name");
    Expect(":");
    std::string type = Word("a dtype or an attr");
    if (Accept("*")) {
      arg.count_attr = type;
      type = Word("a dtype or an attr");
    }
    ExpectEnd();
    if (const auto dtype = FindDataType(type)) {
      arg.dtype = *dtype;
    } else {
      arg.type_attr = type;
    }
    return arg;
  }

 private:
  [[noreturn]] void Fail(const std::string& expected) const {
    const std::string place =
        rest_.empty() ? "the end" : "'" + std::string(rest_) + "'";
    throw OpError("expected " + expected + " at " + place + " of the spec '" +
                  std::string(spec_) + "'");
  }

  void Skip(size_t count) {
    rest_.remove_prefix(
        std::min(rest_.find_first_not_of(" \t\r\n", count), rest_.size()));
  }

  std::string NextWord() const {
    if (rest_.empty() || !IsLetter(rest_[0])) return "";
    return {rest_.begin(),
            std::find_if_not(rest_.begin(), rest_.end(), IsWordPart)};
  }

  bool Sees(std::string_view token) const {
    return IsLetter(token[0]) ? NextWord() == token
                              : rest_.substr(0, token.size()) == token;
  }

  bool Accept(std::string_view token) {
    if (!Sees(token)) return false;
    Skip(token.size());
    return true;
  }

  void Expect(const std::string& token) {
    if (!Accept(token)) Fail("'" + token + "'");
  }

  void ExpectEnd() const {
    if (!rest_.empty()) Fail("nothing more");
  }

  std::string Word(const char* expected) {
    const std::string word = NextWord();
    if (word.empty()) Fail(expected);
    Skip(word.size());
    return word;
  }

  template <typename T>
  T Number(const char* expected) {
    T number;
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) Fail(expected);
    Skip(end - rest_.data());
    return number;
  }

  bool SeesString() const { return Sees("'") || Sees("\""); }

  // A backslash keeps the next character.
  std::string String() {
    if (!SeesString()) Fail("a quoted string");
    std::string text;
    size_t i = 1;
    for (; i < rest_.size() && rest_[i] != rest_[0]; ++i) {
      if (rest_[i] == '\\' && i + 1 < rest_.size()) ++i;
      text += rest_[i];
    }
    if (i == rest_.size()) Fail("a closing quote");
    Skip(i + 1);
    return text;
  }

  XLA_DataType DataType() {
    const auto dtype = FindDataType(NextWord());
    if (!dtype) Fail("a dtype");
    Skip(NextWord().size());
    return *dtype;
  }

  // `[a, b, ...]`.
  template <typename ReadItem>
  void List(ReadItem read_item) {
    Expect("[");
    if (Accept("]")) return;
    do read_item();
    while (Accept(","));
    Expect("]");
  }

  // Adds the dtypes of `numbertype` or `realnumbertype`, if one comes next.
  bool AcceptFamily(AttrDef& attr) {
    const bool is_real = Accept("realnumbertype");
    if (!is_real && !Accept("numbertype")) return false;
    for (int64_t dtype = XLA_INT8;
         dtype <= (is_real ? XLA_FLOAT64 : XLA_COMPLEX128); ++dtype) {
      attr.allowed.push_back({dtype});
    }
    return true;
  }

  void Kind(AttrDef& attr) {
    for (int kind = 0; kind <= XLA_ATTR_TENSOR; ++kind) {
      attr.kind = static_cast<XLA_AttrKind>(kind);
      if (Accept(KindName(attr.kind))) return;
    }
    attr.kind = XLA_ATTR_TYPE;
    if (AcceptFamily(attr)) return;
    if (!Accept("{")) Fail("a kind of attr, such as int or {int32, float},");
    if (SeesString()) attr.kind = XLA_ATTR_STRING;
    do {
      if (attr.kind == XLA_ATTR_STRING || !AcceptFamily(attr)) {
        attr.allowed.push_back(Item(attr.kind));
      }
    } while (Accept(","));
    Expect("}");
  }

  // `[1, 2]`, or TensorFlow's `{ dim { size: 1 } dim { size: 2 } }`.
  std::vector<int64_t> Shape() {
    std::vector<int64_t> shape;
    const auto read_size = [&] {
      if (Sees("-")) Fail("a size");
      shape.push_back(Number<int64_t>("a size"));
    };
    if (!Accept("{")) {
      List(read_size);
      return shape;
    }
    while (!Accept("}")) {
      for (const char* token : {"dim", "{", "size", ":"}) Expect(token);
      read_size();
      Expect("}");
    }
    return shape;
  }

  // As in TensorFlow, the last element given fills the rest, or else zero does.
  template <typename T>
  std::string Elements(const char* field, size_t byte_count) {
    std::string bytes;
    for (T element = 0; bytes.size() < byte_count;) {
      if (Accept(field)) {
        Expect(":");
        element = Number<T>("an element");
      }
      bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
    }
    return bytes;
  }

  // `{ dtype: DT_INT32 [tensor_shape: shape] [int_val: 5]... }`.
  AttrItem Tensor() {
    for (const char* token : {"{", "dtype", ":"}) Expect(token);
    const auto dtype = FindDataType(NextWord());
    if (dtype != XLA_INT32 && dtype != XLA_INT64 && dtype != XLA_FLOAT32 &&
        dtype != XLA_FLOAT64) {
      Fail("int32, int64, float or double");
    }
    AttrItem tensor{DataType()};
    if (Accept("tensor_shape")) {
      Accept(":");
      tensor.shape = Shape();
    }
    const int64_t size = ByteCount(*dtype, tensor.shape);
    if (size < 0 || size > kMaxDefaultTensorBytes) Fail("a smaller tensor");
    tensor.bytes = dtype == XLA_INT32   ? Elements<int32_t>("int_val", size)
                   : dtype == XLA_INT64 ? Elements<int64_t>("int64_val", size)
                   : dtype == XLA_FLOAT32
                       ? Elements<float>("float_val", size)
                       : Elements<double>("double_val", size);
    Expect("}");
    return tensor;
  }

  AttrItem Item(XLA_AttrKind kind) {
    switch (kind) {
      case XLA_ATTR_STRING:
        return {0, String()};
      case XLA_ATTR_INT:
        return {Number<int64_t>("an integer")};
      case XLA_ATTR_FLOAT:
        return AttrItem::Float(Number<double>("a number"));
      case XLA_ATTR_BOOL:
        if (Accept("true")) return {1};
        if (Accept("false")) return {0};
        Fail("true or false");
      case XLA_ATTR_TYPE:
        return {DataType()};
      case XLA_ATTR_SHAPE:
        return {0, "", Shape()};
      case XLA_ATTR_TENSOR:
        break;
    }
    return Tensor();
  }

  AttrValue Value(const AttrDef& attr) {
    if (!attr.is_list) return {Item(attr.kind)};
    AttrValue items;
    List([&] { items.push_back(Item(attr.kind)); });
    return items;
  }

  std::string_view spec_, rest_;
};

}  // namespace

AttrDef ParseAttrSpec(std::string_view spec) { return Parser(spec).Attr(); }

ArgDef ParseArgSpec(std::string_view spec) { return Parser(spec).Arg(); }

}  // namespace xla
