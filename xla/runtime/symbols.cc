#include "xla/runtime/symbols.h"

#include "xla/runtime/context.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/pacing.h"
#include "xla/runtime/parallel.h"

namespace xla {

std::map<std::string, void*>& RuntimeSymbols() {
  static std::map<std::string, void*> symbols;
  return symbols;
}

// A routine with no operands, which fails if a flag would give a warning.
extern "C" Status xla_fp_raised(Context*, const void*, const int64_t*) {
  return FpFlags() & ~kFpUnderflow ? kFirstCheck : kOk;
}

XLA_REGISTER_SYMBOL(xla_allocate);
XLA_REGISTER_SYMBOL(xla_reserve);
XLA_REGISTER_SYMBOL(xla_free);
XLA_REGISTER_SYMBOL(xla_poll);
XLA_REGISTER_SYMBOL(xla_pace);
XLA_REGISTER_SYMBOL(xla_parallel_for);
XLA_REGISTER_SYMBOL(xla_parallel_for_in_order);
XLA_REGISTER_SYMBOL(xla_fp_save);
XLA_REGISTER_SYMBOL(xla_fp_restore);
XLA_REGISTER_SYMBOL(xla_fp_raised);

}  // namespace xla
