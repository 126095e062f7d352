// Reads flags from an environment variable, in XLA's syntax (docs/flags.md).
//
//   FlagValues values = DefaultValues(specs);
//   ParseFlagsFromEnv("NUMFUSE_FLAGS", Ownership::kOurs, specs, values);

#ifndef XLA_FLAGS_PARSE_FLAGS_FROM_ENV_H_
#define XLA_FLAGS_PARSE_FLAGS_FROM_ENV_H_

#include <string>
#include <string_view>

#include "xla/flags/flag_spec.h"

namespace xla {

enum class Ownership {
  kOurs,
  // JAX and TensorFlow read the variable too, so names and values that we do
  // not know are passed over. Bad syntax is still an error.
  kShared,
};

// Applies the flags in `variable`, or in the file that it names, to `values`,
// which has an entry for each of `specs`. Lists grow; other values are
// replaced. Throws a FlagError that names the variable and the token, and may
// leave `values` partly updated.
void ParseFlagsFromEnv(const std::string& variable, Ownership ownership,
                       const FlagSpecs& specs, FlagValues& values);

// Likewise, for flags that are at hand. Errors name `source`.
void ParseFlags(std::string_view text, const std::string& source,
                Ownership ownership, const FlagSpecs& specs,
                FlagValues& values);

}  // namespace xla

#endif  // XLA_FLAGS_PARSE_FLAGS_FROM_ENV_H_
