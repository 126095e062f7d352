// Any text, given directly or in a file, is refused with a FlagError or gives
// values whose own text reads back as the same. What is accepted in our own
// variable means the same in a shared one.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "xla/flags/flags.h"
#include "xla/flags/parse_flags_from_env.h"

namespace xla {
namespace {

template <typename Parse>
std::optional<FlagValues> ValuesFrom(Parse parse, Ownership ownership) {
  FlagValues values = DefaultValues(DeclaredFlags());
  try {
    parse(ownership, values);
  } catch (const FlagError&) {
    return std::nullopt;
  }
  for (const FlagSpec& spec : DeclaredFlags()) {
    const FlagValue& value = values.at(spec.name);
    if (ParseFlagValue(spec, FlagText(value)) != value) std::abort();
  }
  return values;
}

template <typename Parse>
void Check(Parse parse) {
  const std::optional<FlagValues> shared =
      ValuesFrom(parse, Ownership::kShared);
  const std::optional<FlagValues> ours = ValuesFrom(parse, Ownership::kOurs);
  if (ours && ours != shared) std::abort();
}

// Makes the variable name a file in memory that holds the text.
void PutInFile(const char* variable, std::string_view text) {
  static const int file = memfd_create("flags", 0);
  if (ftruncate(file, 0) != 0 ||
      pwrite(file, text.data(), text.size(), 0) < 0) {
    std::abort();
  }
  setenv(variable, ("/proc/self/fd/" + std::to_string(file)).c_str(), 1);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  Check([&](Ownership ownership, FlagValues& values) {
    ParseFlags(text, "text", ownership, DeclaredFlags(), values);
  });
  PutInFile("FUZZED_FLAGS", text);
  Check([&](Ownership ownership, FlagValues& values) {
    ParseFlagsFromEnv("FUZZED_FLAGS", ownership, DeclaredFlags(), values);
  });
  return 0;
}

}  // namespace xla
