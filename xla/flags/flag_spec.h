// What a flag is, and how the text of one value is read.

#ifndef XLA_FLAGS_FLAG_SPEC_H_
#define XLA_FLAGS_FLAG_SPEC_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace xla {

// x86-64 instruction sets. Each includes those before it.
enum class Isa { kSse42, kAvx2, kAvx512 };

// "SSE4_2", "AVX2" or "AVX512".
const char* IsaName(Isa isa);

using StringList = std::vector<std::string>;
using FlagValue = std::variant<bool, int64_t, Isa, std::string, StringList>;
using FlagValues = std::map<std::string, FlagValue, std::less<>>;

enum class FlagEffect { kKeepsCode, kChangesCode };

struct FlagSpec {
  std::string name;
  FlagValue default_value;  // Also gives the type.
  FlagEffect effect = FlagEffect::kKeepsCode;
  std::string help = "";
  // Inclusive bounds of an integer flag.
  int64_t minimum = std::numeric_limits<int64_t>::min();
  int64_t maximum = std::numeric_limits<int64_t>::max();
  // Unless it is empty, why this build cannot turn a boolean flag on.
  std::string why_not_true = "";
};

using FlagSpecs = std::vector<FlagSpec>;

// An unknown name, a bad value or bad syntax.
class FlagError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

FlagValues DefaultValues(const FlagSpecs& specs);

// Null if no flag has this name.
const FlagSpec* FindFlagOrNull(const FlagSpecs& specs, std::string_view name);

// Throws a FlagError that suggests the nearest name if no flag has this one.
const FlagSpec& FindFlag(const FlagSpecs& specs, std::string_view name);

// Reads `text` as a value of the flag, or throws a FlagError that says what is
// allowed.
FlagValue ParseFlagValue(const FlagSpec& spec, std::string_view text);

// The inverse of ParseFlagValue().
std::string FlagText(const FlagValue& value);

// The characters that separate flags.
inline constexpr std::string_view kBlanks = " \t\r\n";

std::string_view StripBlanks(std::string_view text);

}  // namespace xla

#endif  // XLA_FLAGS_FLAG_SPEC_H_
