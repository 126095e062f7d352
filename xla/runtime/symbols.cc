#include "xla/runtime/symbols.h"

#include "xla/runtime/context.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/parallel.h"

namespace xla {

std::map<std::string, void*>& RuntimeSymbols() {
  static std::map<std::string, void*> symbols;
  return symbols;
}

XLA_REGISTER_SYMBOL(xla_allocate);
XLA_REGISTER_SYMBOL(xla_free);
XLA_REGISTER_SYMBOL(xla_poll);
XLA_REGISTER_SYMBOL(xla_parallel_for);
XLA_REGISTER_SYMBOL(xla_fp_save);
XLA_REGISTER_SYMBOL(xla_fp_restore);

}  // namespace xla
