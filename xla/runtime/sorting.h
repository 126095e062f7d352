// Routines (see routine.h) that sort each line along the last axis, which must
// have no gaps. Their `data` is a Sorter.
//
// They give the bits that the Sorter's own functions would, ties included. They
// are faster on long lines of plain numbers, which they cut into buckets, and
// at finding an order, for which they sort words that hold a key and an index.

#ifndef XLA_RUNTIME_SORTING_H_
#define XLA_RUNTIME_SORTING_H_

#include <cstdint>

#include "xla/runtime/context.h"

namespace xla {

// One kind of sort, for one dtype. The functions are NumPy's: they put NaN
// last, ignore their final argument, and give -1 if they lack memory.
struct Sorter {
  int (*sort)(void* keys, int64_t length, void*);
  int (*argsort)(void* keys, int64_t* order, int64_t length, void*);
  int (*sort_words)(void* words, int64_t length, void*);  // Of int64s.
  char kind;                                              // As in a dtype.
  int size;                                               // In bytes.
  bool is_stable;
};

extern "C" {

// Sorts its operand in place.
Status xla_sort(Context* context, const void* data, const int64_t* operands);

// Puts in its second operand, of int64, the order that sorts the first.
Status xla_argsort(Context* context, const void* data, const int64_t* operands);

// Takes keys, and for each line some int64 ranks, which it clamps. Puts in its
// third operand the keys that have those ranks; a zero may have either sign.
// Only the lines of the keys need be without gaps, and they must not be empty.
Status xla_select(Context* context, const void* data, const int64_t* operands);

}  // extern "C"

}  // namespace xla

#endif  // XLA_RUNTIME_SORTING_H_
