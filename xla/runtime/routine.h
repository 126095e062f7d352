// Routines: the one way in which generated code calls a library on arrays.
//
//   extern "C" xla::Status negate(xla::Context*, const void* data,
//                                 const int64_t* operands) {
//     xla::OperandReader reader(operands);
//     const xla::Operand in = reader.Next(), out = reader.Next();
//     for (int64_t i = 0; i < in.Count(in.rank); ++i) {
//       *out.At<double>(i, out.rank) = -*in.At<double>(i, in.rank);
//     }
//     return xla::kOk;
//   }
//   XLA_REGISTER_SYMBOL(negate);  // See symbols.h.
//
// A routine returns kOk, kOutOfMemory, kInterrupted, or a status of its own
// from kFirstCheck up. It must not throw.

#ifndef XLA_RUNTIME_ROUTINE_H_
#define XLA_RUNTIME_ROUTINE_H_

#include <cstdint>

namespace xla {

struct Operand {
  // How many indices the first `axes` axes have between them.
  int64_t Count(int axes) const {
    int64_t count = 1;
    for (int axis = 0; axis < axes; ++axis) count *= shape[axis];
    return count;
  }

  // The start of the part that the `index`th of those indices, in C order,
  // selects.
  template <typename T = char>
  T* At(int64_t index, int axes) const {
    char* address = data;
    for (int axis = axes - 1; axis > 0; index /= shape[axis--]) {
      address += index % shape[axis] * strides[axis];
    }
    if (axes > 0) address += index * strides[0];
    return reinterpret_cast<T*>(address);
  }

  char* data;
  int rank;
  const int64_t* shape;
  const int64_t* strides;  // In bytes.
};

// Reads operands packed as [data pointer, rank, shape..., byte strides...].
class OperandReader {
 public:
  explicit OperandReader(const int64_t* operands) : next_(operands) {}

  Operand Next() {
    const int rank = next_[1];
    const Operand operand{reinterpret_cast<char*>(next_[0]), rank, next_ + 2,
                          next_ + 2 + rank};
    next_ += 2 + 2 * rank;
    return operand;
  }

 private:
  const int64_t* next_;
};

}  // namespace xla

#endif  // XLA_RUNTIME_ROUTINE_H_
