// An entry's steps: the register program that reads outside state, checks the
// guards and packs the arguments. _native.pyi specifies it.

#ifndef PYTHON_BINDINGS_STEPS_H_
#define PYTHON_BINDINGS_STEPS_H_

#include <cstdint>
#include <vector>

#include "python/bindings/array_guard.h"
#include "python/bindings/description.h"
#include "python/bindings/frame.h"
#include "python/bindings/numpy_api.h"

namespace numfuse {

class Steps {
 public:
  static constexpr int kAllPassed = -1;

  Steps(const py::tuple& descriptions, int argument_count);

  FrameSize frame_size() const { return frame_size_; }
  bool PassesArray(int register_index) const;

  // Fills the frame. Returns the index of the step that failed, or kAllPassed.
  // Throws only what is not an Exception, such as KeyboardInterrupt.
  int Run(Frame& frame) const;

  // For the garbage collector.
  int Traverse(visitproc visit, void* arg) const;

  enum class Kind {
    // Reads.
    kConstant,
    kAttr,
    kItem,
    kGlobal,
    kCell,
    kTypeOf,
    // Checks.
    kIs,
    kSame,
    kDistinct,
    kType,
    kEqual,
    kLength,
    kKeys,
    kMissing,
    kHolds,
    kDisjoint,
    // Passes.
    kInt,
    kBool,
    kFloat,
    kComplex,
    kScalar,
    kPointer,
    kAddress,
    kArray,
  };

  struct Step {
    Kind kind;
    int subject = 0;  // A register.
    py::object object;
    int64_t first = 0;
    int64_t second = 0;
    mutable Py_ssize_t position = 0;  // Where kHolds last found its key.
    ArrayGuard array;
  };

 private:
  Step Parse(Description description);

  std::vector<Step> steps_;
  FrameSize frame_size_;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_STEPS_H_
