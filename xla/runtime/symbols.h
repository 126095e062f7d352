// The C functions that generated code may call. It names them, and the names
// are bound when it is loaded, so that cached code holds no addresses.

#ifndef XLA_RUNTIME_SYMBOLS_H_
#define XLA_RUNTIME_SYMBOLS_H_

#include <map>
#include <string>

namespace xla {

// Each symbol's address, by name.
std::map<std::string, void*>& RuntimeSymbols();

}  // namespace xla

// At namespace scope, adds a function to RuntimeSymbols(). A library that does
// this needs `alwayslink` if nothing else refers to the file.
#define XLA_REGISTER_SYMBOL(function)                      \
  [[maybe_unused]] static void* const function##_address = \
      ::xla::RuntimeSymbols()[#function] = reinterpret_cast<void*>(&function)

#endif  // XLA_RUNTIME_SYMBOLS_H_
