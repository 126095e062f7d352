// The process's flags, which flags.inc declares.
//
//   if (xla::GetFlags().xla_cpu_multi_thread_eigen) ...
//
// Reading takes one atomic load and is safe on any thread at any time: a change
// publishes another immutable Flags object, and earlier ones stay valid. Take
// the reference once to see several flags consistently. A reference that you
// keep does not see later changes.
//
// Flags hold their defaults until LoadFlagsFromEnvOnce(), which importing
// numfuse and the C API call.

#ifndef XLA_FLAGS_FLAGS_H_
#define XLA_FLAGS_FLAGS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "xla/flags/flag_spec.h"

namespace xla {

struct Flags {
#define XLA_FLAG(type, name, ...) type name;
#include "xla/flags/flags.inc"
#undef XLA_FLAG

  FlagValues by_name;
  int64_t codegen_id;
};

const Flags& GetFlags();

// Equal at two moments exactly when the flags that change generated code are.
// It has no meaning outside this process.
inline int64_t CodegenFlagsId() { return GetFlags().codegen_id; }

const FlagSpecs& DeclaredFlags();

// Lets `change` edit a copy of the values, which then become current, and
// returns the flags that they replace. Changes take turns. If `change` throws,
// nothing changes.
const Flags& ChangeFlags(const std::function<void(FlagValues&)>& change);

// A change that sets each named flag from the text of its value, or throws a
// FlagError. A list is replaced.
const Flags& SetFlags(const std::map<std::string, std::string>& texts);

// Sets all flags from their defaults, TF_XLA_FLAGS, XLA_FLAGS and
// NUMFUSE_FLAGS, weakest first. On a FlagError nothing changes. Returns the
// values as they stood before NUMFUSE_FLAGS: list items among them may be meant
// for JAX or TensorFlow.
FlagValues LoadFlagsFromEnv();

// The same until it has succeeded. After that it only repeats its result, and
// so keeps what code has set since.
const FlagValues& LoadFlagsFromEnvOnce();

}  // namespace xla

#endif  // XLA_FLAGS_FLAGS_H_
