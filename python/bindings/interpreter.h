// The Python interpreter as generated code sees it.

#ifndef PYTHON_BINDINGS_INTERPRETER_H_
#define PYTHON_BINDINGS_INTERPRETER_H_

#include <chrono>

#include "python/bindings/numpy_api.h"
#include "xla/runtime/context.h"

namespace numfuse {

// The host of one call. It starts out holding the GIL, gives it up on the first
// poll, and on the main thread takes it back now and then to handle signals.
class Interpreter final : public xla::Host {
 public:
  // Call once, when the module is imported.
  static void Initialize();

  bool Poll() override;
  bool HasError() const override;

  // Call when the generated code has returned.
  void HoldGil() {
    if (released_ != nullptr) TakeGil();
  }

 private:
  void TakeGil();

  PyThreadState* released_ = nullptr;
  std::chrono::steady_clock::time_point next_signal_check_;
};

// Whether np.errstate only ignores or warns, and ignores underflow. Compiled
// code reports flags when it ends, which is good enough only then.
bool ErrorStateAllowsCompiledCode();

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_INTERPRETER_H_
