#include "python/bindings/routine_calls.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "python/bindings/block_array.h"
#include "python/bindings/call_key.h"
#include "python/bindings/interpreter.h"
#include "xla/runtime/context.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

using Routine = xla::Status (*)(xla::Context*, const void*, const int64_t*);
using Arrays = std::vector<py::object>;

// Kinds of call that one function remembers. An attr or a size may be new on
// every call.
constexpr size_t kMaxShortcuts = 256;

Routine RoutineNamed(const std::string& symbol) {
  return reinterpret_cast<Routine>(xla::RuntimeSymbols().at(symbol));
}

Arrays ArraysIn(const py::list& list) {
  Arrays arrays;
  for (const py::handle object : list) {
    if (!PyArray_Check(object.ptr())) throw py::type_error("expected arrays");
    arrays.push_back(Share(object));
  }
  return arrays;
}

class RoutineCaller {
 public:
  xla::Status Call(Routine routine, uintptr_t data, const Arrays& operands) {
    std::vector<int64_t> words;
    words.reserve(10 * operands.size());
    for (const py::handle object : operands) {
      PyArrayObject* array = AsArray(object);
      const int rank = PyArray_NDIM(array);
      words.push_back(reinterpret_cast<int64_t>(PyArray_DATA(array)));
      words.push_back(rank);
      for (const npy_intp* row :
           {PyArray_DIMS(array), PyArray_STRIDES(array)}) {
        words.insert(words.end(), row, row + rank);
      }
    }
    Interpreter interpreter;
    context_.host = &interpreter;
    const xla::Status status =
        routine(&context_, reinterpret_cast<const void*>(data), words.data());
    context_.host = nullptr;
    interpreter.HoldGil();
    if (PyErr_Occurred()) throw py::error_already_set();
    return status;
  }

 private:
  xla::Context context_;
};

// How one kind of call runs.
struct Shortcut {
  // An array among the arguments, or else a constant.
  struct Input {
    size_t position;
    py::object constant;
  };
  struct Output {
    py::object dtype;
    std::vector<npy_intp> shape;
  };

  py::object Run(const Arrays& arguments) const {
    Arrays operands;
    operands.reserve(inputs.size() + outputs.size());
    for (const Input& input : inputs) {
      operands.push_back(input.constant ? input.constant
                                        : arguments[input.position]);
    }
    py::tuple made(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [dtype, shape] = outputs[i];
      operands.push_back(NewBlockArray(dtype, shape.size(), shape.data()));
      made[i] = operands.back();
    }
    auto caller = std::make_unique<RoutineCaller>();
    const xla::Status status = caller->Call(routine, data, operands);
    if (status == xla::kOk && is_finished) {
      return outputs.size() == 1 ? operands.back() : Share(made);
    }
    const py::tuple state = py::make_tuple(status, made, std::move(caller));
    return Own(WithoutUnwinding(
        [&] { return PyObject_CallObject(finish.ptr(), state.ptr()); }));
  }

  Routine routine;
  uintptr_t data;
  py::object finish;
  bool is_finished;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

class Shortcuts {
 public:
  py::object Call(const py::tuple& args, py::handle kwargs) const {
    const CallKey key(args, kwargs);
    const auto found = known_.find(key.bytes());
    if (found == known_.end()) return Share(Py_NotImplemented);
    // Another thread may forget it while this one runs it.
    return std::shared_ptr(found->second)->Run(key.arrays());
  }

  void Add(const py::tuple& args, py::handle kwargs, const std::string& symbol,
           uintptr_t data, const py::list& inputs, const py::list& outputs,
           py::object finish, bool is_finished) {
    const CallKey key(args, kwargs);
    const Arrays& given = key.arrays();
    auto shortcut = std::make_shared<Shortcut>(Shortcut{
        RoutineNamed(symbol), data, std::move(finish), is_finished, {}, {}});
    size_t passed = 0;
    for (const py::object& array : ArraysIn(inputs)) {
      const auto is_it = [&](const py::object& each) { return each.is(array); };
      const size_t at =
          std::find_if(given.begin(), given.end(), is_it) - given.begin();
      passed += at < given.size();
      shortcut->inputs.push_back(
          {at, at < given.size() ? py::object() : array});
    }
    // The elements of any other array have gone into a constant, or into
    // `data`.
    if (key.bytes().empty() || passed != given.size()) return;
    for (const py::handle array : ArraysIn(outputs)) {
      const npy_intp* sizes = PyArray_DIMS(AsArray(array));
      shortcut->outputs.push_back(
          {array.attr("dtype"), {sizes, sizes + PyArray_NDIM(AsArray(array))}});
    }
    Table forgotten;
    if (known_.size() >= kMaxShortcuts) forgotten.swap(known_);
    known_.emplace(key.bytes(), std::move(shortcut));
  }

 private:
  using Table =
      std::unordered_map<std::string, std::shared_ptr<const Shortcut>>;

  Table known_;
};

}  // namespace

void BindRoutineCalls(py::module_& module) {
  py::class_<RoutineCaller>(module, "RoutineCaller", py::is_final())
      .def(py::init<>())
      .def("call", [](RoutineCaller& caller, const std::string& symbol,
                      uintptr_t data, const py::list& operands) {
        return caller.Call(RoutineNamed(symbol), data, ArraysIn(operands));
      });
  py::class_<Shortcuts>(module, "Shortcuts", py::is_final())
      .def(py::init<>())
      .def("call", &Shortcuts::Call)
      .def("add", &Shortcuts::Add);
}

}  // namespace numfuse
