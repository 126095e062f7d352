#include "python/bindings/interpreter.h"

#include <pthread.h>

#include <string>
#include <utility>

#include "xla/runtime/fp_state.h"

namespace numfuse {
namespace {

using Clock = std::chrono::steady_clock;

// Prompt to a person, and long beside the 5 ms that taking the GIL from a busy
// thread costs.
constexpr std::chrono::milliseconds kSignalInterval{50};

pthread_t main_thread;
// Never released: static destructors run after Python has shut down.
PyObject* error_state_variable;
PyObject* last_error_state;
bool last_error_state_allows;

bool ReadErrorState() {
  const py::dict modes = py::module_::import("numpy").attr("geterr")();
  for (const auto& [kind, value] : modes) {
    const auto mode = value.cast<std::string>();
    if (mode != "ignore" &&
        (mode != "warn" || kind.cast<std::string>() == "under")) {
      return false;
    }
  }
  return true;
}

}  // namespace

void Interpreter::Initialize() {
  main_thread = py::module_::import("threading")
                    .attr("main_thread")()
                    .attr("ident")
                    .cast<pthread_t>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = pthread_self(); });
  error_state_variable =
      py::object(py::module_::import("numpy._core._multiarray_umath")
                     .attr("_extobj_contextvar"))
          .release()
          .ptr();
}

bool Interpreter::Poll() {
  if (released_ != nullptr) {
    if (HasError()) return false;
    if (!pthread_equal(pthread_self(), main_thread) ||
        Clock::now() < next_signal_check_) {
      return true;
    }
    const int32_t flags = xla::FpFlags();
    TakeGil();
    PyErr_CheckSignals();
    xla::SetFpFlags(flags);
  }
  released_ = PyEval_SaveThread();
  next_signal_check_ = Clock::now() + kSignalInterval;
  return !HasError();
}

bool Interpreter::HasError() const {
  if (released_ == nullptr) return PyErr_Occurred() != nullptr;
  // Only this thread sets its own exception, so reading it needs no lock.
#if PY_VERSION_HEX >= 0x030C0000
  return released_->current_exception != nullptr;
#else
  return released_->curexc_type != nullptr;
#endif
}

void Interpreter::TakeGil() {
  WithoutUnwinding([&] { PyEval_RestoreThread(released_); });
  released_ = nullptr;
}

bool ErrorStateAllowsCompiledCode() {
  PyObject* value;
  Checked(PyContextVar_Get(error_state_variable, Py_None, &value));
  py::object state = Own(value);
  if (value == last_error_state) return last_error_state_allows;
  const bool allows = ReadErrorState();
  last_error_state_allows = allows;
  Py_XDECREF(std::exchange(last_error_state, state.release().ptr()));
  return allows;
}

}  // namespace numfuse
