// Copies between a routine's operand and memory in C order without gaps, which
// is all that some kernels take. Elements have 1, 2, 4, 8 or 16 bytes.

#ifndef XLA_RUNTIME_DENSE_COPY_H_
#define XLA_RUNTIME_DENSE_COPY_H_

#include <cstdint>

#include "xla/runtime/routine.h"

namespace xla {

// Whether the operand is such memory already.
bool IsDense(const Operand& operand, int64_t element_size);

void CopyToDense(const Operand& from, int64_t element_size, void* to);
void CopyFromDense(const void* from, int64_t element_size, const Operand& to);

}  // namespace xla

#endif  // XLA_RUNTIME_DENSE_COPY_H_
