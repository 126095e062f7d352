// Shields the thread's arithmetic from foreign code.

#ifndef XLA_RUNTIME_FP_SCOPE_H_
#define XLA_RUNTIME_FP_SCOPE_H_

#include <cstdint>

#include "xla/runtime/fp_state.h"

namespace xla {

// At its end, puts the floating-point flags and control state back.
class FpScope {
 public:
  FpScope() = default;
  FpScope(const FpScope&) = delete;
  FpScope& operator=(const FpScope&) = delete;

  ~FpScope() {
    SetFpControl(control_);
    SetFpFlags(flags_);
  }

 private:
  const FpControl control_ = GetFpControl();
  const int32_t flags_ = FpFlags();
};

}  // namespace xla

#endif  // XLA_RUNTIME_FP_SCOPE_H_
