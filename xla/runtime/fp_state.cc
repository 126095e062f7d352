#include "xla/runtime/fp_state.h"

namespace xla {

int32_t xla_fp_save() { return FpFlags(); }

void xla_fp_restore(int32_t saved, int32_t mask) {
  const int32_t raised = FpFlags();
  const int32_t wanted = (raised & ~mask) | (saved & mask);
  if (wanted != raised) SetFpFlags(wanted);
}

}  // namespace xla
