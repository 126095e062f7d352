// Guards on the layout of arrays.

#ifndef PYTHON_BINDINGS_ARRAY_GUARD_H_
#define PYTHON_BINDINGS_ARRAY_GUARD_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "python/bindings/description.h"
#include "python/bindings/frame.h"
#include "python/bindings/numpy_api.h"

namespace numfuse {

// The slots of an array: owner, data pointer, shape and strides.
inline int ArraySlots(int rank) { return 2 + 2 * rank; }

// What an ("array", ...) step asks of an array, apart from its class.
class ArrayGuard {
 public:
  ArrayGuard() = default;
  // Reads the dtype, shape, strides and writability.
  explicit ArrayGuard(Description& description);

  int rank() const { return axes_.size(); }

  // If `array` passes, adds its slots to the frame and returns true.
  bool Pass(PyArrayObject* array, Frame& frame) const;

 private:
  struct Axis {
    std::optional<int64_t> length;
    std::optional<int64_t> stride;  // In elements.
  };

  void ReadStrides(Description& description);
  bool HasDtype(PyArrayObject* array) const;
  bool HasStrides(PyArrayObject* array) const;

  py::object dtype_;
  int item_size_log2_ = 0;
  bool writable_ = false;
  std::vector<Axis> axes_;
  std::vector<int> dense_from_innermost_;  // Empty unless it must be dense.
};

// True only if the arrays share no byte. It sees through interleaving, as in
// x[::2] and x[1::2], or a[:, :k] and a[:, k:], but not through every case.
bool AreDisjoint(PyArrayObject* first, PyArrayObject* second);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_ARRAY_GUARD_H_
