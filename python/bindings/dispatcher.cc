// This uses CPython's API directly, because a call through pybind11 costs more
// than a whole small compiled function.

#include "python/bindings/dispatcher.h"

#include <structmember.h>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "python/bindings/entry.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/numpy_api.h"

namespace numfuse {
namespace {

// Entries in the order in which they are tried. Guards and generated code let
// other Python code run, which may change the list at any time.
class EntryList {
 public:
  Entry::Outcome Try(const Call& call, py::object& result) {
    for (size_t index = 0; index < handles_.size();) {
      const EntryHandle handle = handles_[index];  // Keeps it alive.
      const uint64_t version = version_;
      const Entry::Outcome outcome = TryOne(handle, call, result);
      if (outcome != Entry::Outcome::kMiss) {
        if (index > 0 && version == version_) MoveToFront(index);
        return outcome;
      }
      if (version != version_) return TryRest(call, result, handle.entry);
      ++index;
    }
    return Entry::Outcome::kMiss;
  }

  void Add(EntryHandle handle) {
    handles_.push_back(std::move(handle));
    MoveToFront(handles_.size() - 1);
  }

  void Remove(py::handle object) {
    Replace(
        [&](const EntryHandle& handle) { return !handle.object.is(object); });
  }

  void Clear() {
    Replace([](const EntryHandle&) { return false; });
  }

  const std::vector<EntryHandle>& handles() const { return handles_; }

 private:
  // On kReview, `result` is the entry.
  static Entry::Outcome TryOne(const EntryHandle& handle, const Call& call,
                               py::object& result) {
    const Entry::Outcome outcome = handle.entry->Try(call, result);
    if (outcome == Entry::Outcome::kReview) result = handle.object;
    return outcome;
  }

  // The list changed during the search, so go through a copy of it.
  Entry::Outcome TryRest(const Call& call, py::object& result,
                         const Entry* tried) const {
    for (const EntryHandle& handle : std::vector(handles_)) {
      if (handle.entry == tried) continue;
      const Entry::Outcome outcome = TryOne(handle, call, result);
      if (outcome != Entry::Outcome::kMiss) return outcome;
    }
    return Entry::Outcome::kMiss;
  }

  void MoveToFront(size_t index) {
    const auto first = handles_.begin();
    std::rotate(first, first + index, first + index + 1);
    ++version_;
  }

  // Entries are released last, as that can run Python code.
  template <typename Predicate>
  void Replace(Predicate keep) {
    const std::vector<EntryHandle> old = std::exchange(handles_, {});
    std::copy_if(old.begin(), old.end(), std::back_inserter(handles_), keep);
    ++version_;
  }

  std::vector<EntryHandle> handles_;
  uint64_t version_ = 0;
};

struct Dispatcher {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* weak_references;
  PyObject* function;
  PyObject* on_miss;
  long long compiled_calls;
  long long fallback_calls;
  long long ignored_misses;
  PyObject* fallback;
  EntryList* entries;
};

Dispatcher& Self(py::handle object) {
  return *reinterpret_cast<Dispatcher*>(object.ptr());
}

// Returns callback(args, kwargs[, entry]).
py::object Report(py::object callback, const Call& call,
                  py::handle entry = {}) {
  const py::tuple args(call.positional);
  for (Py_ssize_t i = 0; i < call.positional; ++i) {
    args[i] = py::handle(call.arguments[i]);
  }
  const py::dict kwargs;
  for (Py_ssize_t i = 0; i < call.keyword_count(); ++i) {
    kwargs[PyTuple_GET_ITEM(call.keywords, i)] =
        py::handle(call.arguments[call.positional + i]);
  }
  return Own(WithoutUnwinding([&] {
    return PyObject_CallFunctionObjArgs(callback.ptr(), args.ptr(),
                                        kwargs.ptr(), entry.ptr(), nullptr);
  }));
}

// Gives reviews their turn, until an entry runs or none matches.
Entry::Outcome TryEntries(Dispatcher& self, const Call& call,
                          py::object& result) {
  Entry::Outcome outcome;
  while ((outcome = self.entries->Try(call, result)) ==
         Entry::Outcome::kReview) {
    const py::object entry = std::move(result);
    Report(py::handle(&self.base).attr("_on_review"), call, entry);
  }
  return outcome;
}

// Asks whether the tool that traces this thread is to see the function's lines.
// The question itself is hidden from it, or a debugger would step into that.
[[gnu::noinline]] bool IsWatched(Dispatcher& self, const Call& call,
                                 PyThreadState* thread) {
  py::object ask = py::getattr(&self.base, "_is_watched", py::none());
  if (ask.is_none()) return false;
  PyThreadState_EnterTracing(thread);
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> resume(
      thread, PyThreadState_LeaveTracing);
  return py::bool_(Report(std::move(ask), call));
}

Entry::Outcome TryCompiled(Dispatcher& self, const Call& call,
                           py::object& result) {
  if (self.function == nullptr) {
    throw py::type_error("Dispatcher.__init__ has not been called");
  }
  if (PyThreadState* thread = PyThreadState_Get();
      thread->c_tracefunc != nullptr && IsWatched(self, call, thread)) {
    return Entry::Outcome::kRunPython;
  }
  if (!ErrorStateAllowsCompiledCode()) return Entry::Outcome::kRunPython;
  py::object answer;
  do {
    const Entry::Outcome outcome = TryEntries(self, call, result);
    if (outcome != Entry::Outcome::kMiss) return outcome;
    if (self.ignored_misses > 0) {
      --self.ignored_misses;
      if (self.fallback && self.fallback != Py_None)
        result = Share(self.fallback);
      return outcome;
    }
    answer = Report(self.on_miss ? Share(self.on_miss)
                                 : py::handle(&self.base).attr("_on_miss"),
                    call);
  } while (answer.is(py::ellipsis()));
  return py::bool_(answer) ? TryEntries(self, call, result)
                           : Entry::Outcome::kMiss;
}

// Kept out of line so that a recursive Python function does not pay for the
// frames of compiled calls on the C stack. If it returns false, `result` is the
// fallback to call, or null.
[[gnu::noinline]] bool CallCompiled(Dispatcher& self, const Call& call,
                                    PyObject*& result) {
  try {
    py::object value;
    const bool done = TryCompiled(self, call, value) == Entry::Outcome::kDone;
    self.compiled_calls += done;
    result = value.release().ptr();
    return done;
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
  }
  return true;
}

PyObject* Vectorcall(PyObject* object, PyObject* const* arguments,
                     size_t count_and_flag, PyObject* keywords) {
  Dispatcher& self = Self(object);
  const Call call{arguments, PyVectorcall_NARGS(count_and_flag), keywords};
  PyObject* result = nullptr;
  if (CallCompiled(self, call, result)) return result;
  self.fallback_calls += result == nullptr;
  // No destructor here: Python may unwind a daemon thread through this frame.
  PyObject* function = result ? result : Py_NewRef(self.function);
  result = PyObject_Vectorcall(function, arguments, count_and_flag, keywords);
  Py_DECREF(function);
  return result;
}

PyObject* BindAsMethod(PyObject* self, PyObject* instance, PyObject*) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return PyMethod_New(self, instance);
}

PyObject* New(PyTypeObject* type, PyObject*, PyObject*) {
  // Before Python 3.12 a subclass does not inherit this flag.
  if (type->tp_call == PyVectorcall_Call) {
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  }
  auto entries = std::unique_ptr<EntryList>(new (std::nothrow) EntryList);
  if (entries == nullptr) return PyErr_NoMemory();
  PyObject* object = type->tp_alloc(type, 0);
  if (object == nullptr) return nullptr;
  Self(object).vectorcall = Vectorcall;
  Self(object).entries = entries.release();
  return object;
}

int Init(PyObject* object, PyObject* args, PyObject* kwargs) {
  static const char* names[] = {"function", "on_miss", nullptr};
  PyObject *function, *on_miss = nullptr;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:Dispatcher",
                                   const_cast<char**>(names), &function,
                                   &on_miss)) {
    return -1;
  }
  Py_XSETREF(Self(object).on_miss, Py_XNewRef(on_miss));
  Py_XSETREF(Self(object).function, Py_NewRef(function));
  return 0;
}

int Traverse(PyObject* object, visitproc visit, void* arg) {
  const Dispatcher& self = Self(object);
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(self.dict);
  Py_VISIT(self.function);
  Py_VISIT(self.on_miss);
  Py_VISIT(self.fallback);
  for (const EntryHandle& handle : self.entries->handles()) {
    Py_VISIT(handle.object.ptr());
  }
  return 0;
}

int Clear(PyObject* object) {
  Dispatcher& self = Self(object);
  Py_CLEAR(self.function);
  Py_CLEAR(self.on_miss);
  Py_CLEAR(self.fallback);
  Py_CLEAR(self.dict);
  self.entries->Clear();
  return 0;
}

void Deallocate(PyObject* object) {
  PyObject_GC_UnTrack(object);
  if (Self(object).weak_references != nullptr) PyObject_ClearWeakRefs(object);
  Clear(object);
  delete Self(object).entries;
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

// Runs the body of a method that returns None.
template <typename Body>
PyObject* Method(Body body) {
  try {
    body();
    return Py_NewRef(Py_None);
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

PyMethodDef methods[] = {
    {"add_entry",
     [](PyObject* self, PyObject* entry) {
       return Method([&] { Self(self).entries->Add(EntryHandle(entry)); });
     },
     METH_O, nullptr},
    {"remove_entry",
     [](PyObject* self, PyObject* entry) {
       return Method([&] { Self(self).entries->Remove(entry); });
     },
     METH_O, nullptr},
    {"clear",
     [](PyObject* self, PyObject*) {
       return Method([&] { Self(self).entries->Clear(); });
     },
     METH_NOARGS, nullptr},
    {}};

PyObject* GetEntries(PyObject* self, void*) {
  // A copy, because making the tuple can start a garbage collection.
  const std::vector<EntryHandle> handles = Self(self).entries->handles();
  PyObject* tuple = PyTuple_New(handles.size());
  for (size_t i = 0; tuple != nullptr && i < handles.size(); ++i) {
    PyTuple_SET_ITEM(tuple, i, Py_NewRef(handles[i].object.ptr()));
  }
  return tuple;
}

PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict,
                             PyObject_GenericSetDict, nullptr, nullptr},
                            {"entries", GetEntries, nullptr, nullptr, nullptr},
                            {}};

PyMemberDef members[] = {
    {"compiled_calls", T_LONGLONG, offsetof(Dispatcher, compiled_calls), 0,
     nullptr},
    {"fallback_calls", T_LONGLONG, offsetof(Dispatcher, fallback_calls), 0,
     nullptr},
    {"ignored_misses", T_LONGLONG, offsetof(Dispatcher, ignored_misses), 0,
     nullptr},
    {"fallback", T_OBJECT, offsetof(Dispatcher, fallback), 0, nullptr},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Dispatcher, vectorcall),
     READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(Dispatcher, dict), READONLY,
     nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Dispatcher, weak_references),
     READONLY, nullptr},
    {}};

}  // namespace

void BindDispatcher(py::module_& module) {
  PyType_Slot slots[] = {
      {Py_tp_new, reinterpret_cast<void*>(New)},
      {Py_tp_init, reinterpret_cast<void*>(Init)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_descr_get, reinterpret_cast<void*>(BindAsMethod)},
      {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(Clear)},
      {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
      {Py_tp_methods, methods},
      {Py_tp_getset, properties},
      {Py_tp_members, members},
      {}};
  PyType_Spec spec = {"numfuse._native.Dispatcher", sizeof(Dispatcher), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE |
                          Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                          Py_TPFLAGS_IMMUTABLETYPE,
                      slots};
  module.attr("Dispatcher") = Own(PyType_FromSpec(&spec));
}

}  // namespace numfuse
