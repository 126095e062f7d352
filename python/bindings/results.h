// An entry's outputs and result template: how the slots that generated code
// fills become Python objects. _native.pyi specifies them.

#ifndef PYTHON_BINDINGS_RESULTS_H_
#define PYTHON_BINDINGS_RESULTS_H_

#include <cstdint>
#include <vector>

#include "python/bindings/description.h"
#include "python/bindings/frame.h"
#include "python/bindings/numpy_api.h"

namespace numfuse {

class Results {
 public:
  Results(const py::tuple& outputs, py::handle result, int register_count);

  int slot_count() const { return slot_count_; }

  // Blocks that become arrays leave their context, which must still be alive.
  py::object Build(const int64_t* slots, const Frame& frame) const;

  // For the garbage collector.
  int Traverse(visitproc visit, void* arg) const {
    return root_.Traverse(visit, arg);
  }

 private:
  class Builder;

  struct Leaf {
    enum Kind { kInt, kBool, kFloat, kComplex, kScalar, kArray } kind;
    int first_slot = 0;
    py::object dtype;
    int rank = 0;
    bool writable = false;
  };

  struct Node {
    int Traverse(visitproc visit, void* arg) const;

    enum Kind {
      kOutput,
      kRegister,
      kConstant,
      kTuple,
      kList,
      kDict,
      kCall,
      kChoice
    } kind;
    int index = 0;      // Of a leaf or a register.
    py::object object;  // The constant, the keys or the callable.
    std::vector<Node> children;
  };

  Leaf ParseLeaf(Description description);
  Node ParseNode(Description description, int register_count) const;

  std::vector<Leaf> leaves_;
  int slot_count_ = 0;
  Node root_;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_RESULTS_H_
