#include "python/bindings/library_routines.h"

#include <cstdint>
#include <map>
#include <numeric>
#include <utility>

#include "python/bindings/held_generators.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/numpy_api.h"
#include "python/bindings/with_gil.h"
#include "xla/runtime/context.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

// Elements sorted between two polls: about 100 us of work (estimate).
constexpr int64_t kElementsPerPoll = 1 << 14;
// Elements from which threads share the lines: about 10 us of work (estimate).
constexpr int64_t kElementsForThreads = 1 << 11;

// A dtype's own functions for one kind of sort.
struct SortLoop {
  PyArray_SortFunc* sort;
  PyArray_ArgSortFunc* argsort;
};

py::object InternSortLoop(py::handle dtype_like, int kind) {
  if (kind < 0 || kind >= NPY_NSORTS) throw py::value_error("no such sort");
  const py::object owned = NumericDtype(dtype_like);
  PyArray_Descr* dtype = AsDtype(owned);
  const PyArray_ArrFuncs* functions = PyDataType_GetArrFuncs(dtype);
  const SortLoop loop{functions->sort[kind], functions->argsort[kind]};
  if (loop.sort == nullptr || loop.argsort == nullptr) return py::none();
  // Never destroyed, because daemon threads may sort during the exit.
  static auto& loops = *new std::map<std::pair<int, int>, SortLoop>;
  const auto position = loops.try_emplace({dtype->type_num, kind}, loop).first;
  return py::int_(reinterpret_cast<uintptr_t>(&position->second));
}

// Calls `sort(row, length)` for each line along the last axis of `keys`.
template <typename Sort>
xla::Status SortRows(xla::Context* context, const xla::Operand& keys,
                     Sort sort) {
  const int64_t rows = keys.Count(keys.rank - 1);
  const int64_t length = keys.shape[keys.rank - 1];
  const auto sort_some = [&](xla::Context* context, int64_t begin,
                             int64_t end) -> xla::Status {
    const int32_t flags = xla::FpFlags();
    int64_t unpolled = 0;
    for (int64_t row = begin; row < end && length > 0; ++row) {
      if ((unpolled += length) >= kElementsPerPoll) {
        if (xla_poll(context) != xla::kOk) return xla::kInterrupted;
        unpolled = 0;
      }
      if (sort(row, length) < 0) return xla::kOutOfMemory;
    }
    xla::SetFpFlags(flags);  // Comparisons with NaN raise one.
    return xla::kOk;
  };
  return rows * length < kElementsForThreads
             ? sort_some(context, 0, rows)
             : xla::ParallelFor(context, rows, sort_some);
}

py::object ViewOf(const xla::Operand& operand, py::handle dtype) {
  return Own(PyArray_NewFromDescr(
      &PyArray_Type, AsDtype(dtype.inc_ref()), operand.rank,
      reinterpret_cast<const npy_intp*>(operand.shape),
      reinterpret_cast<const npy_intp*>(operand.strides), operand.data,
      NPY_ARRAY_WRITEABLE, nullptr));
}

}  // namespace

// Sorts its operand in place along the last axis, which has no gaps.
extern "C" xla::Status numfuse_sort(xla::Context* context, const void* record,
                                    const int64_t* operands) {
  const SortLoop& loop = *static_cast<const SortLoop*>(record);
  const xla::Operand keys = xla::OperandReader(operands).Next();
  return SortRows(context, keys, [&](int64_t row, int64_t length) {
    return loop.sort(keys.At(row, keys.rank - 1), length, nullptr);
  });
}
XLA_REGISTER_SYMBOL(numfuse_sort);

// Likewise, puts in its second operand the order that sorts the first.
extern "C" xla::Status numfuse_argsort(xla::Context* context,
                                       const void* record,
                                       const int64_t* operands) {
  const SortLoop& loop = *static_cast<const SortLoop*>(record);
  xla::OperandReader reader(operands);
  const xla::Operand keys = reader.Next(), order = reader.Next();
  return SortRows(context, keys, [&](int64_t row, int64_t length) {
    npy_intp* indices = order.At<npy_intp>(row, order.rank - 1);
    std::iota(indices, indices + length, 0);
    return loop.argsort(keys.At(row, keys.rank - 1), indices, length, nullptr);
  });
}
XLA_REGISTER_SYMBOL(numfuse_argsort);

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
