#include "python/bindings/library_routines.h"

#include <cstdint>
#include <map>
#include <utility>

#include "python/bindings/held_generators.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/numpy_api.h"
#include "python/bindings/with_gil.h"
#include "xla/runtime/context.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/sorting.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

py::object InternSortLoop(py::handle dtype_like, int kind) {
  if (kind < 0 || kind >= NPY_NSORTS) throw py::value_error("no such sort");
  const py::object owned = NumericDtype(dtype_like);
  PyArray_Descr* dtype = AsDtype(owned);
  const PyArray_ArrFuncs* functions = PyDataType_GetArrFuncs(dtype);
  const PyArray_ArrFuncs* of_words =
      PyDataType_GetArrFuncs(AsDtype(NumericDtype(py::str("int64"))));
  const xla::Sorter loop{functions->sort[kind],
                         functions->argsort[kind],
                         of_words->sort[NPY_QUICKSORT],
                         dtype->kind,
                         static_cast<int>(PyDataType_ELSIZE(dtype)),
                         kind == NPY_STABLESORT};
  if (loop.sort == nullptr || loop.argsort == nullptr) return py::none();
  // Never destroyed, because daemon threads may sort during the exit.
  static auto& loops = *new std::map<std::pair<int, int>, xla::Sorter>;
  const auto position = loops.try_emplace({dtype->type_num, kind}, loop).first;
  return py::int_(reinterpret_cast<uintptr_t>(&position->second));
}

py::object ViewOf(const xla::Operand& operand, py::handle dtype) {
  return Own(PyArray_NewFromDescr(
      &PyArray_Type, AsDtype(dtype.inc_ref()), operand.rank,
      reinterpret_cast<const npy_intp*>(operand.shape),
      reinterpret_cast<const npy_intp*>(operand.strides), operand.data,
      NPY_ARRAY_WRITEABLE, nullptr));
}

}  // namespace

// For what NumPy offers only through Python. `record` is a tuple of a function
// and the operands' dtypes. The function gets the operands as arrays, which it
// must not keep. What it returns lives until the generated code ends.
extern "C" xla::Status numfuse_callback(xla::Context* context,
                                        const void* record,
                                        const int64_t* operands) {
  const bool succeeded = WithGil([&] {
    const auto parts = py::reinterpret_borrow<py::tuple>(
        static_cast<PyObject*>(const_cast<void*>(record)));
    xla::OperandReader reader(operands);
    py::list arrays;
    for (size_t i = 1; i < parts.size(); ++i) {
      arrays.append(ViewOf(reader.Next(), parts[i]));
    }
    HeldGenerators& generators =
        static_cast<Interpreter*>(context->host)->generators();
    try {
      py::object result = generators.CallUnlocked(parts[0], arrays);
      if (!result.is_none()) generators.Keep(std::move(result));
    } catch (const py::error_already_set& error) {
      // The traceback's frames would keep the arrays past their memory.
      PyException_SetTraceback(error.value().ptr(), Py_None);
      PyErr_SetObject(error.type().ptr(), error.value().ptr());
    }
  });
  return succeeded ? xla::kOk : xla::kInterrupted;
}
XLA_REGISTER_SYMBOL(numfuse_callback);

void BindLibraryRoutines(py::module_& module) {
  using py::literals::operator""_a;
  module.def("sort_loop", InternSortLoop, "dtype"_a, "kind"_a);
  module.def("can_draw_from_random_state",
             [] { return FindSpareNormal() >= 0; });
}

}  // namespace numfuse
