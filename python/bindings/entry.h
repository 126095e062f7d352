// One compiled version of a function, with its guards. _native.pyi specifies
// the Python class.

#ifndef PYTHON_BINDINGS_ENTRY_H_
#define PYTHON_BINDINGS_ENTRY_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "python/bindings/frame.h"
#include "python/bindings/numpy_api.h"
#include "python/bindings/results.h"
#include "python/bindings/steps.h"
#include "xla/runtime/context.h"

namespace numfuse {

// The arguments of a vectorcall.
struct Call {
  Py_ssize_t keyword_count() const {
    return keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords);
  }

  PyObject* const* arguments;  // The positional ones, then the keywords'.
  Py_ssize_t positional;
  PyObject* keywords;  // A tuple of names, or null.
};

class Entry {
 public:
  enum class Outcome { kMiss, kRunPython, kReview, kDone };

  Entry(int positional, int64_t flags_id, uintptr_t address,
        py::object keywords, py::object keepalive, py::object steps,
        py::object snapshot, py::object outputs, py::object result,
        py::object on_error, std::string name,
        std::vector<std::string> warning_places, py::object fallback,
        py::object before_run, py::object after_run);
  ~Entry();

  // Runs the code if the guards hold. On kDone, `result` is the call's value,
  // or null with a Python exception set. On kRunPython, it is the fallback if
  // there is one.
  Outcome Try(const Call& call, py::object& result) const;

  // The index of the step that fails, None, or -1 for the call's shape or the
  // flags.
  py::object FirstFailure(const py::tuple& args, const py::dict& kwargs) const;

  // The registers that are filled before a step fails.
  py::tuple Registers(const py::tuple& args, const py::dict& kwargs) const;

  // For the garbage collector.
  int Traverse(visitproc visit, void* arg) const;

  // Guarded by the GIL.
  mutable int64_t calls = 0;
  mutable int64_t restarts = 0;
  mutable int64_t review_at = -1;
  bool warns = true;

 private:
  using Code = xla::Status (*)(xla::Context*, int64_t* args, int64_t* results);

  // Freeing an object may wait for the GIL, as unmapping code does, and a
  // daemon thread cannot be unwound through the destructor of a py::object. So
  // these references outlast those of the other members.
  struct LastReferences {
    ~LastReferences();
    std::vector<PyObject*> objects;
  };

  bool Applies(const Call& call) const;
  // Runs the steps alone, and gives FirstFailure and Registers.
  std::pair<py::object, py::tuple> Probe(const py::tuple& args,
                                         const py::dict& kwargs) const;
  Outcome Run(const Frame& frame, py::object& result) const;
  py::object Finish(xla::Status status, int32_t fp_flags,
                    const xla::Context& context, const int64_t* slots,
                    const Frame& frame) const;

  LastReferences last_references_;  // First, to be destroyed last.
  int positional_;
  py::tuple keywords_;
  int argument_count_;
  int64_t flags_id_;
  Code code_;
  py::object keepalive_;
  Steps steps_;
  std::vector<int> snapshot_;
  Results results_;
  py::object on_error_;
  std::string name_;
  std::vector<std::string> warning_places_;
  py::object fallback_;
  py::object before_run_;
  py::object after_run_;
};

// Adds the class Entry.
void BindEntry(py::module_& module);

// An instance of that class, with a quick way to the C++ object inside it.
struct EntryHandle {
  explicit EntryHandle(py::handle instance);

  py::object object;
  const Entry* entry;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_ENTRY_H_
