#include "python/bindings/block_array.h"

#include <algorithm>
#include <cstring>

#include "xla/runtime/allocating.h"
#include "xla/runtime/block.h"
#include "xla/runtime/context.h"

namespace numfuse {
namespace {

void* Allocate(void*, size_t bytes) { return xla::AllocateBlock(bytes); }

void* AllocateZeros(void*, size_t count, size_t item_size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_size, &bytes)) return nullptr;
  void* data = xla::AllocateBlock(bytes);
  return data == nullptr ? nullptr : std::memset(data, 0, bytes);
}

void Free(void*, void* data, size_t) {
  if (data != nullptr) xla::FreeBlock(data);
}

void* Reallocate(void*, void* old, size_t bytes) {
  void* data = xla::AllocateBlock(bytes);
  if (data == nullptr || old == nullptr) return data;
  std::memcpy(data, old,
              std::min<size_t>(bytes, xla::BlockHeader::Of(old)->bytes));
  xla::FreeBlock(old);
  return data;
}

PyDataMem_Handler handler = {
    "numfuse", 1, {nullptr, Allocate, AllocateZeros, Reallocate, Free}};

}  // namespace

void AdoptBlock(PyArrayObject* array) {
  static PyObject* const capsule =
      py::capsule(&handler, "mem_handler").release().ptr();
  xla::DetachBlock(PyArray_DATA(array));
  // The public way is to switch the context's handler around the allocation,
  // which takes longer than a whole small call.
  reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler =
      Py_NewRef(capsule);
  PyArray_ENABLEFLAGS(array, NPY_ARRAY_OWNDATA);
}

py::object NewBlockArray(py::handle dtype, int rank, const npy_intp* shape) {
  xla::Context context;
  void* const block = xla::AllocateOrThrow<char>(
      &context,
      PyArray_MultiplyList(shape, rank) * PyDataType_ELSIZE(AsDtype(dtype)));
  py::object array = Own(
      PyArray_NewFromDescr(&PyArray_Type, AsDtype(dtype.inc_ref()), rank, shape,
                           nullptr, block, NPY_ARRAY_WRITEABLE, nullptr));
  AdoptBlock(AsArray(array));
  return array;
}

}  // namespace numfuse
