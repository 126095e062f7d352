#include "python/bindings/numpy_loops.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <exception>
#include <map>
#include <new>
#include <tuple>
#include <vector>

#include "python/bindings/frame.h"
#include "python/bindings/numpy_api.h"
#include "xla/runtime/context.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

// In elements of the operands: a large batch is cut into calls of about this
// size, with a poll before each. It is 100 us or more of LAPACK or FFT work
// (estimate).
constexpr int64_t kElementsPerPoll = 1 << 12;

// Elements in a batch from which threads pay, and items in a task, which an FFT
// loop takes in the lanes of one vector (estimates).
constexpr int64_t kElementsForThreads = 1 << 15, kItemsPerTask = 4;

// One typed inner loop of a ufunc.
struct Loop {
  const PyUFuncObject* ufunc;  // Kept alive for ever.
  PyUFuncGenericFunction function;
  void* data;
  std::vector<npy_intp> item_sizes;
  bool invalid_is_error;
  bool is_threaded;
};

// The index of the loop for just these dtypes, or -1.
int FindLoop(const PyUFuncObject* ufunc,
             const std::vector<py::object>& dtypes) {
  for (int index = 0; index < ufunc->ntypes; ++index) {
    const auto matches = [](const py::object& dtype, char type) {
      return PyTypeNum_ISNUMBER(type) &&
             PyArray_EquivTypenums(AsDtype(dtype)->type_num, type);
    };
    if (ufunc->functions[index] != nullptr &&
        std::equal(dtypes.begin(), dtypes.end(),
                   ufunc->types + index * ufunc->nargs, matches)) {
      return index;
    }
  }
  return -1;
}

py::object InternLoop(py::handle object, const py::sequence& dtype_likes,
                      bool generalized, bool invalid_is_error,
                      bool is_threaded) {
  if (!PyObject_TypeCheck(object.ptr(), &PyUFunc_Type)) {
    throw py::type_error(std::string(py::repr(object)) + " is not a ufunc");
  }
  const auto* ufunc = reinterpret_cast<PyUFuncObject*>(object.ptr());
  if (static_cast<bool>(ufunc->core_enabled) != generalized ||
      static_cast<size_t>(ufunc->nargs) != dtype_likes.size()) {
    return py::none();
  }
  std::vector<py::object> dtypes;
  std::vector<npy_intp> item_sizes;
  for (const py::object like : dtype_likes) {
    dtypes.push_back(py::module_::import("numpy").attr("dtype")(like));
    PyArray_Descr* dtype = AsDtype(dtypes.back());
    if (!PyDataType_ISNUMBER(dtype) || PyDataType_ISBYTESWAPPED(dtype)) {
      return py::none();
    }
    item_sizes.push_back(PyDataType_ELSIZE(dtype));
  }
  const int index = FindLoop(ufunc, dtypes);
  if (index < 0) return py::none();

  // Never destroyed, because daemon threads may run loops during the exit.
  static auto& loops =
      *new std::map<std::tuple<const void*, int, bool, bool>, Loop>;
  const auto [position, is_new] = loops.try_emplace(
      {ufunc, index, invalid_is_error, is_threaded},
      Loop{ufunc, ufunc->functions[index],
           ufunc->data == nullptr ? nullptr : ufunc->data[index], item_sizes,
           invalid_is_error, is_threaded});
  if (is_new) object.inc_ref();
  return py::int_(reinterpret_cast<uintptr_t>(&position->second));
}

// Turns a C++ exception from a foreign loop into a Python one, as generated
// code cannot be unwound.
void CallLoop(const Loop& loop, char** operands, const npy_intp* dimensions,
              const npy_intp* steps) {
  try {
    loop.function(operands, dimensions, steps, loop.data);
  } catch (const std::exception& error) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error);
    PyErr_SetString(no_memory ? PyExc_MemoryError : PyExc_RuntimeError,
                    error.what());
    PyGILState_Release(state);
  }
}

// One call of a gufunc, in the form that its loop takes.
class GufuncCall {
 public:
  GufuncCall(const Loop& loop, const int64_t* packed)
      : loop_(loop),
        count_(loop.ufunc->nargs),
        operands_(count_),
        dimensions_(1 + loop.ufunc->core_num_dim_ix),
        steps_(count_ + loop.ufunc->core_offsets[count_ - 1] +
               loop.ufunc->core_num_dims[count_ - 1]) {
    const PyUFuncObject& ufunc = *loop.ufunc;
    xla::OperandReader reader(packed);
    for (int i = 0; i < count_; ++i) {
      const xla::Operand& operand = operands_[i] = reader.Next();
      batch_rank_ = operand.rank - ufunc.core_num_dims[i];
      steps_[i] = batch_rank_ > 0 ? operand.strides[batch_rank_ - 1] : 0;
      int64_t elements = 1;
      for (int axis = batch_rank_; axis < operand.rank; ++axis) {
        const int core = ufunc.core_offsets[i] + axis - batch_rank_;
        dimensions_[1 + ufunc.core_dim_ixs[core]] = operand.shape[axis];
        steps_[count_ + core] = operand.strides[axis];
        elements *= operand.shape[axis];
      }
      elements_ += elements;
    }
  }

  int64_t items() const { return operands_[0].Count(batch_rank_); }
  int64_t elements() const { return items() * elements_; }

  // Runs some items of the batch, and gathers in `raised` the flags of every
  // call.
  xla::Status Run(xla::Context* context, int64_t begin, int64_t end,
                  int32_t& raised) const {
    if (elements_ == 0) return xla::kOk;
    // The loop itself walks along the last axis of the batch.
    const int64_t row =
        batch_rank_ > 0 ? operands_[0].shape[batch_rank_ - 1] : 1;
    const int64_t chunk = std::max(kMinChunk, kElementsPerPoll / elements_);
    const bool is_long = elements() >= kElementsPerPoll;
    const ScratchArray<char*, 8> pointers(count_);
    for (int64_t done = begin; done < end; done += dimensions_[0]) {
      if (is_long && xla_poll(context) != xla::kOk) return xla::kInterrupted;
      for (int i = 0; i < count_; ++i) {
        pointers[i] = operands_[i].At(done, batch_rank_);
      }
      dimensions_[0] = std::min({chunk, row - done % row, end - done});
      xla::SetFpFlags(0);
      CallLoop(loop_, pointers.data(), dimensions_.data(), steps_.data());
      raised |= xla::FpFlags();
      if (context->host != nullptr && context->host->HasError()) {
        return xla::kInterrupted;
      }
    }
    return xla::kOk;
  }

 private:
  // In items of a batch. Each call of an FFT loop makes its plan afresh, and
  // works on several transforms at once (estimate).
  static constexpr int64_t kMinChunk = 256;

  const Loop& loop_;
  int count_;
  int batch_rank_ = 0;
  int64_t elements_ = 0;  // In one item of the batch.
  ScratchArray<xla::Operand, 8> operands_;
  ScratchArray<npy_intp, 8> dimensions_;
  ScratchArray<npy_intp, 32> steps_;
};

xla::Status RunGufunc(xla::Context* context, const Loop& loop,
                      const int64_t* operands, int32_t& raised) {
  const GufuncCall whole(loop, operands);
  const int64_t items = whole.items();
  if (loop.is_threaded && items > kItemsPerTask &&
      whole.elements() >= kElementsForThreads && xla::NumThreads() > 1) {
    // A loop that fails takes the GIL, so the caller must let go of it first.
    if (xla_poll(context) != xla::kOk) return xla::kInterrupted;
    std::atomic<int32_t> raised_anywhere = 0;
    const auto run = [&](xla::Context* context, int64_t begin, int64_t end) {
      int32_t raised_here = 0;
      errno = 0;
      const xla::Status status =
          GufuncCall(loop, operands)
              .Run(context, begin * kItemsPerTask,
                   std::min(end * kItemsPerTask, items), raised_here);
      raised_anywhere |= raised_here;
      return status == xla::kOk && errno == ENOMEM ? xla::kOutOfMemory : status;
    };
    const xla::Status status = xla::ParallelFor(
        context, (items + kItemsPerTask - 1) / kItemsPerTask, run);
    raised |= raised_anywhere;
    // A worker's MemoryError is lost, and errno only hints at it, so the
    // calling thread then finds out for itself.
    if (status != xla::kOutOfMemory) return status;
  }
  return whole.Run(context, 0, items, raised);
}

}  // namespace

extern "C" void numfuse_ufunc(const void* record, char** operands,
                              int64_t count) {
  const Loop& loop = *static_cast<const Loop*>(record);
  char* pointers[NPY_MAXARGS];  // A copy, because some loops advance them.
  for (size_t i = 0; i < loop.item_sizes.size(); ++i) pointers[i] = operands[i];
  const npy_intp length = count;
  const int32_t earlier = xla::FpFlags();
  CallLoop(loop, pointers, &length, loop.item_sizes.data());
  xla::RaiseFpFlags(earlier);
}
XLA_REGISTER_SYMBOL(numfuse_ufunc);

extern "C" xla::Status numfuse_gufunc(xla::Context* context, const void* record,
                                      const int64_t* operands) {
  const Loop& loop = *static_cast<const Loop*>(record);
  const int32_t earlier = xla::FpFlags();
  int32_t raised = 0;
  const xla::Status status = RunGufunc(context, loop, operands, raised);
  xla::SetFpFlags(loop.invalid_is_error ? earlier : earlier | raised);
  const bool failed = loop.invalid_is_error && (raised & xla::kFpInvalid);
  return status == xla::kOk && failed ? xla::kFirstCheck : status;
}
XLA_REGISTER_SYMBOL(numfuse_gufunc);

void BindNumpyLoops(py::module_& module) {
  using py::literals::operator""_a;
  module.def(
      "ufunc_loop",
      [](py::handle ufunc, const py::sequence& dtypes) {
        return InternLoop(ufunc, dtypes, false, false, false);
      },
      "ufunc"_a, "dtypes"_a);
  module.def(
      "gufunc_loop",
      [](py::handle gufunc, const py::sequence& dtypes, bool invalid_is_error,
         bool threaded) {
        return InternLoop(gufunc, dtypes, true, invalid_is_error, threaded);
      },
      "gufunc"_a, "dtypes"_a, "invalid_is_error"_a = false,
      "threaded"_a = false);
}

}  // namespace numfuse
