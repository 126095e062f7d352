#include "python/bindings/entry.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <utility>

#include "python/bindings/description.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/objects.h"
#include "xla/flags/flags.h"
#include "xla/runtime/fp_state.h"

namespace numfuse {
namespace {

constexpr int32_t kReportedFlags =
    xla::kFpDivide | xla::kFpOverflow | xla::kFpInvalid;

int NotNegative(int positional) {
  if (positional < 0) throw py::value_error("positional must not be negative");
  return positional;
}

void SetError(py::handle exception) {
  if (!PyExceptionInstance_Check(exception.ptr())) {
    PyErr_Format(PyExc_TypeError, "on_error returned %R, not an exception",
                 exception.ptr());
    return;
  }
  PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
}

// An entry never changes, so like a tuple it needs no tp_clear: any cycle also
// passes through something that has one.
void SupportGarbageCollection(PyHeapTypeObject* heap_type) {
  PyTypeObject& type = heap_type->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!py::detail::is_holder_constructed(self)) return 0;
    return py::handle(self).cast<const Entry&>().Traverse(visit, arg);
  };
}

}  // namespace

Entry::Entry(int positional, int64_t flags_id, uintptr_t address,
             py::object keywords, py::object keepalive, py::object steps,
             py::object snapshot, py::object outputs, py::object result,
             py::object on_error, std::string name,
             std::vector<std::string> warning_places, py::object fallback,
             py::object before_run, py::object after_run)
    : positional_(NotNegative(positional)),
      keywords_(std::move(keywords)),
      argument_count_(positional + keywords_.size()),
      flags_id_(flags_id),
      code_(reinterpret_cast<Code>(address)),
      keepalive_(std::move(keepalive)),
      steps_(std::move(steps), argument_count_),
      results_(std::move(outputs), result, steps_.frame_size().registers),
      on_error_(std::move(on_error)),
      name_(std::move(name)),
      warning_places_(std::move(warning_places)),
      fallback_(std::move(fallback)),
      before_run_(std::move(before_run)),
      after_run_(std::move(after_run)) {
  for (py::handle index : snapshot) {
    snapshot_.push_back(ToInt64(index));
    if (!steps_.PassesArray(snapshot_.back())) {
      throw py::value_error(
          "snapshot names a register that no step passes as "
          "an array");
    }
  }
}

bool Entry::Applies(const Call& call) const {
  return call.positional == positional_ &&
         call.keyword_count() == argument_count_ - positional_ &&
         flags_id_ == xla::CodegenFlagsId() &&
         (call.keyword_count() == 0 ||
          AreInterchangeable(call.keywords, keywords_.ptr()));
}

Entry::Outcome Entry::Try(const Call& call, py::object& result) const {
  if (!Applies(call)) return Outcome::kMiss;
  Frame frame(steps_.frame_size(), call.arguments, argument_count_);
  if (steps_.Run(frame) != Steps::kAllPassed) return Outcome::kMiss;
  if (code_ == nullptr) {
    if (!fallback_.is_none()) result = fallback_;
    return Outcome::kRunPython;
  }
  if (review_at >= 0 && calls >= review_at) {
    review_at = -1;
    return Outcome::kReview;
  }
  if (!before_run_.is_none()) before_run_(frame.Registers());
  return Run(frame, result);
}

Entry::Outcome Entry::Run(const Frame& frame, py::object& result) const {
  std::vector<py::object> copies;
  for (const int index : snapshot_) {
    copies.push_back(
        Own(PyArray_NewCopy(AsArray(frame[index]), NPY_KEEPORDER)));
  }
  const ScratchArray<int64_t, 64> slots(results_.slot_count());
  Interpreter interpreter;
  xla::Context context(&interpreter);
  xla::SetFpFlags(0);
  const xla::Status status = code_(&context, frame.slots(), slots.data());
  const int32_t fp_flags = warns ? xla::FpFlags() & kReportedFlags : 0;
  interpreter.HoldGil();
  interpreter.generators().Release(/*undo=*/status == xla::kRestart);

  // A signal handler or one of NumPy's loops raised, whatever the status says.
  if (PyErr_Occurred()) return Outcome::kDone;
  if (status == xla::kGuardFailed) return Outcome::kMiss;
  ++calls;
  if (status == xla::kRestart) {
    ++restarts;
    if (review_at >= 0) review_at = calls;
    for (size_t i = 0; i < copies.size(); ++i) {
      Checked(
          PyArray_CopyInto(AsArray(frame[snapshot_[i]]), AsArray(copies[i])));
    }
    return Outcome::kRunPython;
  }
  try {
    result = Finish(status, fp_flags, context, slots.data(), frame);
    if (result && !after_run_.is_none()) after_run_(frame.Registers(), result);
  } catch (py::error_already_set& error) {
    result = py::object();
    error.restore();
  }
  return Outcome::kDone;
}

py::object Entry::Finish(xla::Status status, int32_t fp_flags,
                         const xla::Context& context, const int64_t* slots,
                         const Frame& frame) const {
  for (size_t bit = 0; fp_flags >> bit != 0; ++bit) {
    if ((fp_flags >> bit & 1) == 0) continue;
    const std::string& place =
        bit < warning_places_.size() ? warning_places_[bit] : name_;
    Checked(PyUFunc_GiveFloatingpointErrors(place.c_str(), 1 << bit));
  }
  if (status == xla::kOk) return results_.Build(slots, frame);
  if (status == xla::kOutOfMemory) {
    PyErr_Format(PyExc_MemoryError, "unable to allocate an array in %s",
                 name_.c_str());
  } else if (status == xla::kOutOfBounds) {
    PyErr_Format(PyExc_SystemError,
                 "the code of %s would reach outside an array, which is a "
                 "fault in numfuse",
                 name_.c_str());
  } else if (status >= xla::kFirstCheck && !on_error_.is_none()) {
    const int64_t* details = context.details;
    SetError(on_error_(
        status - xla::kFirstCheck,
        py::make_tuple(details[0], details[1], details[2], details[3])));
  } else {
    PyErr_Format(PyExc_SystemError, "%s stopped with status %d and no error",
                 name_.c_str(), status);
  }
  return py::object();
}

py::object Entry::FirstFailure(const py::tuple& args,
                               const py::dict& kwargs) const {
  return Probe(args, kwargs).first;
}

py::tuple Entry::Registers(const py::tuple& args,
                           const py::dict& kwargs) const {
  return Probe(args, kwargs).second;
}

std::pair<py::object, py::tuple> Entry::Probe(const py::tuple& args,
                                              const py::dict& kwargs) const {
  const py::tuple keywords(kwargs);
  const py::tuple arguments = args + py::tuple(kwargs.attr("values")());
  const Call call{PySequence_Fast_ITEMS(arguments.ptr()),
                  static_cast<Py_ssize_t>(args.size()), keywords.ptr()};
  if (!Applies(call)) return {py::int_(-1), arguments};
  Frame frame(steps_.frame_size(), call.arguments, argument_count_);
  const int failed = steps_.Run(frame);
  if (failed == Steps::kAllPassed) return {py::none(), frame.Registers()};
  return {py::int_(failed), frame.Registers()};
}

Entry::~Entry() {
  Traverse(
      [](PyObject* object, void* held) {
        static_cast<LastReferences*>(held)->objects.push_back(
            Py_NewRef(object));
        return 0;
      },
      &last_references_);
}

Entry::LastReferences::~LastReferences() {
  WithoutUnwinding([this] {
    for (PyObject* object : objects) Py_DECREF(object);
  });
}

int Entry::Traverse(visitproc visit, void* arg) const {
  Py_VISIT(keepalive_.ptr());
  Py_VISIT(on_error_.ptr());
  Py_VISIT(fallback_.ptr());
  Py_VISIT(before_run_.ptr());
  Py_VISIT(after_run_.ptr());
  if (const int result = steps_.Traverse(visit, arg)) return result;
  return results_.Traverse(visit, arg);
}

EntryHandle::EntryHandle(py::handle instance) : object(Share(instance)) {
  if (!py::isinstance<Entry>(instance) ||
      !py::detail::is_holder_constructed(instance.ptr())) {
    throw py::type_error("expected an Entry, not " +
                         std::string(py::repr(instance)));
  }
  entry = instance.cast<const Entry*>();
}

void BindEntry(py::module_& module) {
  using py::literals::operator""_a;
  using py::object;
  py::class_<Entry>(module, "Entry", py::is_final(),
                    py::custom_type_setup(SupportGarbageCollection))
      .def(py::init<int, int64_t, uintptr_t, object, object, object, object,
                    object, object, object, std::string,
                    std::vector<std::string>, object, object, object>(),
           py::kw_only(), "positional"_a, "flags_id"_a, "address"_a,
           "keywords"_a = py::tuple(), "keepalive"_a = py::none(),
           "steps"_a = py::tuple(), "snapshot"_a = py::tuple(),
           "outputs"_a = py::tuple(),
           "result"_a = py::make_tuple("constant", py::none()),
           "on_error"_a = py::none(), "name"_a = "compiled function",
           "warning_places"_a = std::vector<std::string>(),
           "fallback"_a = py::none(), "before_run"_a = py::none(),
           "after_run"_a = py::none())
      .def_readonly("calls", &Entry::calls)
      .def_readonly("restarts", &Entry::restarts)
      .def_readwrite("review_at", &Entry::review_at)
      .def_readwrite("warns", &Entry::warns)
      .def("registers", &Entry::Registers, "args"_a, "kwargs"_a)
      .def("first_failure", &Entry::FirstFailure, "args"_a, "kwargs"_a);
}

}  // namespace numfuse
