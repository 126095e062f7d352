// Blocks for code that reports a lack of memory by throwing.
//
//   Context scratch;  // Frees them when it ends.
//   double* sums = AllocateOrThrow<double>(&scratch, count);
//
// A routine must catch the std::bad_alloc, and return kOutOfMemory.

#ifndef XLA_RUNTIME_ALLOCATING_H_
#define XLA_RUNTIME_ALLOCATING_H_

#include <cstdint>
#include <new>

#include "xla/runtime/context.h"

namespace xla {

template <typename T>
T* AllocateOrThrow(Context* context, int64_t count) {
  void* data = xla_allocate(context, count * sizeof(T));
  if (data == nullptr) throw std::bad_alloc();
  return static_cast<T*>(data);
}

}  // namespace xla

#endif  // XLA_RUNTIME_ALLOCATING_H_
