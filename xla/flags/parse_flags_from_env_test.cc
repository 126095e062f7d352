#include "xla/flags/parse_flags_from_env.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <ostream>
#include <string>

namespace xla {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_literals;

const FlagSpecs kSpecs = {
    {"b", false},
    {"on", true},
    {"i", int64_t{7}},
    {"level", int64_t{3}, FlagEffect::kKeepsCode, "", 0, 3},
    {"s", "default"s},
    {"list", StringList()},
    {"isa", Isa::kAvx512},
};

FlagValues Parse(const std::string& setting,
                 Ownership ownership = Ownership::kOurs) {
  setenv("TEST_FLAGS", setting.c_str(), /*overwrite=*/1);
  FlagValues values = DefaultValues(kSpecs);
  ParseFlagsFromEnv("TEST_FLAGS", ownership, kSpecs, values);
  return values;
}

FlagValues DefaultsWith(FlagValues changes) {
  changes.merge(DefaultValues(kSpecs));
  return changes;
}

std::string WriteFile(const std::string& contents) {
  std::string path = testing::TempDir() + "/numfuse flags.txt";
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

struct Accepted {
  std::string setting;
  FlagValues changes;
};

struct Refused {
  std::string setting, token, reason;
};

void PrintTo(const Accepted& row, std::ostream* out) {
  *out << testing::PrintToString(row.setting);
}

void PrintTo(const Refused& row, std::ostream* out) {
  *out << testing::PrintToString(row.setting);
}

void ExpectRefused(const Refused& row, Ownership ownership) {
  EXPECT_THAT([&] { Parse(row.setting, ownership); },
              ThrowsMessage<FlagError>(AllOf(HasSubstr("TEST_FLAGS"),
                                             HasSubstr("'" + row.token + "'"),
                                             HasSubstr(row.reason))));
}

const Accepted kAccepted[] = {
    {"", {}},
    {" \t\r\n", {}},
    {"--b", {{"b", true}}},
    {"--b=true", {{"b", true}}},
    {"--b=TRUE", {{"b", true}}},
    {"--b=1", {{"b", true}}},
    {R"(--b="true")", {{"b", true}}},
    {"--on=False", {{"on", false}}},
    {"--on=0", {{"on", false}}},
    {"--noon", {{"on", false}}},
    {"--b --nob", {}},
    {"--i=2", {{"i", int64_t{2}}}},
    {"--i=+2", {{"i", int64_t{2}}}},
    {"--i=-2", {{"i", int64_t{-2}}}},
    {"--i=' 2'", {{"i", int64_t{2}}}},
    {"--i=010", {{"i", int64_t{10}}}},
    {"--level=0", {{"level", int64_t{0}}}},
    {"--i=1 --i=2", {{"i", int64_t{2}}}},
    {"--list=a,b --list=c", {{"list", StringList{"a", "b", "c"}}}},
    {"--list='a, ,b,' --list=", {{"list", StringList{"a", "b"}}}},
    {"--isa=sse4_2", {{"isa", Isa::kSse42}}},
    {"--isa=Avx2", {{"isa", Isa::kAvx2}}},
    {"--s=", {{"s", ""s}}},
    {"--s=a=b", {{"s", "a=b"s}}},
    {R"(--s=a'b")", {{"s", R"(a'b")"s}}},
    {"--s=$HOME/~", {{"s", "$HOME/~"s}}},
    {R"(--s='a \\ "')", {{"s", R"(a \\ ")"s}}},
    {R"(--s="a \\ \n \"")", {{"s", R"(a \ n ")"s}}},
    {"\n --b\t--i=1\r--s=x\r\n--noon ",
     {{"b", true}, {"i", int64_t{1}}, {"s", "x"s}, {"on", false}}},
};

class AcceptedTest : public testing::TestWithParam<Accepted> {};
INSTANTIATE_TEST_SUITE_P(Rows, AcceptedTest, testing::ValuesIn(kAccepted));

TEST_P(AcceptedTest, FromVariableOrFile) {
  const auto& [setting, changes] = GetParam();
  EXPECT_EQ(Parse(setting), DefaultsWith(changes));
  EXPECT_EQ(Parse(setting, Ownership::kShared), DefaultsWith(changes));
  EXPECT_EQ(Parse(WriteFile(setting)), DefaultsWith(changes));
}

Refused Alone(const std::string& token, const std::string& reason) {
  return {token, token, reason};
}

const Refused kUnknownNamesAndValues[] = {
    Alone("--b=yes", "true, false, 1 or 0"),
    Alone("--b=2", "true, false, 1 or 0"),
    Alone("--b=", "true, false, 1 or 0"),
    Alone("--i=0x10", "decimal integer"),
    Alone("--i=2.0", "decimal integer"),
    Alone("--i=2x", "decimal integer"),
    Alone("--i=", "decimal integer"),
    Alone("--i=+-2", "decimal integer"),
    Alone("--i=9223372036854775808", "to 9223372036854775807"),
    Alone("--level=4", "from 0 to 3"),
    Alone("--level=-1", "from 0 to 3"),
    Alone("--isa=NEON", "SSE4_2, AVX2 or AVX512"),
    Alone("--i", "needs a value"),
    Alone("--s", "needs a value"),
    Alone("--bogus", "no flag 'bogus'; the nearest is "),
    Alone("--levle=1", "the nearest is level"),
    Alone("--nolevel", "the nearest is level"),
    Alone("--noon=true", "the nearest is on"),
    Alone("--", "no flag ''"),
    Alone("-b", "--name=value"),
    {"--theirs 8", "--theirs", "no flag"},
};

class UnknownTest : public testing::TestWithParam<Refused> {};
INSTANTIATE_TEST_SUITE_P(Rows, UnknownTest,
                         testing::ValuesIn(kUnknownNamesAndValues));

TEST_P(UnknownTest, IsAnErrorInOurVariable) {
  ExpectRefused(GetParam(), Ownership::kOurs);
}

TEST_P(UnknownTest, IsPassedOverInASharedVariable) {
  EXPECT_EQ(
      Parse("--list=a " + GetParam().setting + " --list=b", Ownership::kShared),
      DefaultsWith({{"list", StringList{"a", "b"}}}));
}

const Refused kBadSyntax[] = {
    Alone(R"(--s="abc)", "never closed"),
    Alone(R"(--s="abc\")", "never closed"),
    Alone(R"(--s="abc\)", "never closed"),
    Alone("--s='abc", "never closed"),
    Alone("--s='a'b", "a blank must follow"),
    {"--b false --i=1", "false", "--name=value"},
    {"--b # only files have comments", "#", "--name=value"},
    Alone("b=true", "does not start with '-'"),
    Alone("no/such/file", "No such file"),
    Alone(".", "Is a directory"),
};

class BadSyntaxTest : public testing::TestWithParam<Refused> {};
INSTANTIATE_TEST_SUITE_P(Rows, BadSyntaxTest, testing::ValuesIn(kBadSyntax));

TEST_P(BadSyntaxTest, IsAnErrorInAnyVariable) {
  ExpectRefused(GetParam(), Ownership::kOurs);
  ExpectRefused(GetParam(), Ownership::kShared);
}

TEST(ParseFlagsFromEnvTest, UnsetVariableLeavesDefaults) {
  unsetenv("TEST_FLAGS");
  FlagValues values = DefaultValues(kSpecs);
  ParseFlagsFromEnv("TEST_FLAGS", Ownership::kOurs, kSpecs, values);
  EXPECT_EQ(values, DefaultValues(kSpecs));
}

TEST(FlagFileTest, SkipsCommentsAndByteOrderMark) {
  std::string path = WriteFile(
      "\xEF\xBB\xBF# It's --i=\"1\r\n--b\n  # --noon\n--s=a#b # why\n#end");
  EXPECT_EQ(Parse(path), DefaultsWith({{"b", true}, {"s", "a#b"s}}));
}

TEST(FlagFileTest, IgnoresBlanksAroundItsName) {
  EXPECT_EQ(Parse(" " + WriteFile("--b") + "\n"), DefaultsWith({{"b", true}}));
}

TEST(FlagFileTest, ErrorNamesTheFile) {
  std::string path = WriteFile("--b\n--i=x\n");
  ExpectRefused({path, "--i=x", path}, Ownership::kOurs);
}

}  // namespace
}  // namespace xla
