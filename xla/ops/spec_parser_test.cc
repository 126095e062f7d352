#include "xla/ops/spec_parser.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "xla/ops/op_error.h"

namespace xla {
namespace {

using Row = std::pair<const char*, const char*>;

template <typename Work>
std::string RefusalOf(Work work) {
  try {
    work();
  } catch (const OpError& error) {
    return error.what();
  }
  return "no refusal";
}

TEST(SpecParserTest, ReadsAttrsAndTheirOwnText) {
  const Row rows[] = {
      {" a:int>=-2=-1 ", "a: int >= -2 = -1"},
      {"list: list( float ) >= 1 = [1, 2.5e3, -inf]",
       "list: list(float) >= 1 = [1, 2500, -inf]"},
      {"b: bool = false", "b: bool = false"},
      {R"(s: string = "it's \\ \"")", R"(s: string = 'it\'s \\ "')"},
      {"e: {'a', \"\"} = ''", "e: {'a', ''} = ''"},
      {"T: {half, float, double, DT_STRING} = DT_FLOAT",
       "T: {float16, float32, float64, string} = float32"},
      {"T: {bool, realnumbertype}",
       "T: {bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, "
       "float16, float32, float64}"},
      {"s: list(shape) = [[], [0, 3], {dim {size: 4}}]",
       "s: list(shape) = [[], [0, 3], [4]]"},
      {"t: tensor = {dtype: DT_DOUBLE tensor_shape {dim {size: 3}} double_val: "
       "1 double_val: 0.5}",
       "t: tensor = { dtype: float64 tensor_shape: [3] double_val: 1 "
       "double_val: 0.5 double_val: 0.5 }"},
  };
  for (const auto& [spec, text] : rows) {
    EXPECT_EQ(SpecText(ParseAttrSpec(spec)), text);
    EXPECT_EQ(SpecText(ParseAttrSpec(text)), text);
  }
  EXPECT_EQ(ParseAttrSpec("T: numbertype").allowed.size(), 13);
}

TEST(SpecParserTest, QuotesWhatItCouldNotParse) {
  const Row rows[] = {
      {"", "a name at the end"},
      {"2a: int", "a name at '2a: int'"},
      {"a int", "':' at 'int'"},
      {"a: integer", "at 'integer'"},
      {"a: list(list(int))", "at 'list(int))'"},
      {"a: list(int", "')' at the end"},
      {"a: {}", "a dtype at '}'"},
      {"a: {int32, 'x'}", "a dtype at ''x'}'"},
      {"a: {'x', int32}", "a quoted string at 'int32}'"},
      {"a: float >= 1", "nothing more at '>= 1'"},
      {"a: int = 1.5", "nothing more at '.5'"},
      {"a: int = 9223372036854775808", "an integer at '9223372036854775808'"},
      {"a: bool = 1", "true or false at '1'"},
      {"a: string = 'x\\'", "a closing quote at ''x\\''"},
      {"a: list(int) = 1", "'[' at '1'"},
      {"a: shape = [-1]", "a size at '-1]'"},
      {"a: tensor = {dtype: int32 int_val: 1 int_val: 2}",
       "'}' at 'int_val: 2}'"},
      {"a: tensor = {dtype: int64 tensor_shape: [4611686018427387904]}",
       "a smaller tensor at '}'"},
  };
  for (const auto& row : rows) {
    const std::string refusal = RefusalOf([&] { ParseAttrSpec(row.first); });
    const std::string ending =
        row.second + (" of the spec '" + std::string(row.first) + "'");
    EXPECT_NE(refusal.find(ending), std::string::npos) << refusal;
  }
}

TEST(SpecParserTest, ABadValueNamesWhatIsAllowed) {
  const Row rows[] = {
      {"a: int >= 2 = 1", "attr 'a' is 1, but must be at least 2"},
      {"a: list(int) >= 2 = [7]",
       "attr 'a' is [7], but must have at least 2 items"},
      {"a: {'x', 'y'} = 'z'", "attr 'a' is 'z', but must be one of 'x', 'y'"},
      {"a: list({int8}) = [int8, bool]",
       "attr 'a' is [int8, bool], but must hold only int8"},
  };
  for (const auto& row : rows) {
    EXPECT_EQ(RefusalOf([&] { ParseAttrSpec(row.first); }), row.second);
  }
}

TEST(SpecParserTest, ReadsArgs) {
  EXPECT_EQ(ParseArgSpec("x: float").dtype, XLA_FLOAT32);
  EXPECT_EQ(ParseArgSpec("x: T").type_attr, "T");
  EXPECT_EQ(ParseArgSpec("x:N*int64").count_attr, "N");
  EXPECT_EQ(SpecText(ParseArgSpec("x:N*T")), "x: N * T");
  EXPECT_EQ(RefusalOf([] { ParseArgSpec("x: 2 * T"); }),
            "expected a dtype or an attr at '2 * T' of the spec 'x: 2 * T'");
}

}  // namespace
}  // namespace xla
