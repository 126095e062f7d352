// The Python interpreter as generated code sees it.

#ifndef PYTHON_BINDINGS_INTERPRETER_H_
#define PYTHON_BINDINGS_INTERPRETER_H_

#include <unistd.h>

#include <chrono>

#include "python/bindings/held_generators.h"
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

  HeldGenerators& generators() { return generators_; }

 private:
  void TakeGil();

  HeldGenerators generators_;
  PyThreadState* released_ = nullptr;
  std::chrono::steady_clock::time_point next_signal_check_;
};

// Calls a function of Python's C API that may wait for the GIL. While Python
// shuts down it ends a daemon thread there by unwinding it, and our destructors
// would then release objects without the GIL. This waits for the process to
// exit instead, as Python 3.14 does.
template <typename Function>
auto WithoutUnwinding(Function function) {
  try {
    return function();
  } catch (...) {
    for (;;) pause();
  }
}

// Whether np.errstate only ignores or warns, and ignores underflow. Compiled
// code reports flags when it ends, which is good enough only then.
bool ErrorStateAllowsCompiledCode();

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_INTERPRETER_H_
