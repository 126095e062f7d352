#include "python/bindings/results.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "python/bindings/array_guard.h"
#include "python/bindings/block_array.h"
#include "xla/runtime/block.h"

namespace numfuse {
namespace {

using xla::kViewBit;

double AsDouble(int64_t bits) {
  double value;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

// The slots of an array in the results.
struct ArrayOutput {
  void* owner() const { return reinterpret_cast<void*>(slots[0] & ~kViewBit); }
  void* data() const { return reinterpret_cast<void*>(slots[1]); }
  bool is_view() const { return slots[0] & kViewBit; }
  bool is_whole_block() const { return !is_view() && slots[0] == slots[1]; }

  const int64_t* slots;
};

// An array over `data` that owns nothing yet, and has the class of `parent`.
// `layout` is the shape followed by the strides in elements.
py::object NewArray(py::handle dtype, int rank, const int64_t* layout,
                    void* data, bool writable, PyObject* parent = nullptr) {
  npy_intp strides[NPY_MAXDIMS];
  for (int axis = 0; axis < rank; ++axis) {
    strides[axis] = layout[rank + axis] * PyDataType_ELSIZE(AsDtype(dtype));
  }
  return Own(
      PyArray_NewFromDescr(parent != nullptr ? Py_TYPE(parent) : &PyArray_Type,
                           AsDtype(dtype.inc_ref()), rank, layout, strides,
                           data, writable ? NPY_ARRAY_WRITEABLE : 0, parent));
}

}  // namespace

// Builds the result of one call.
class Results::Builder {
 public:
  Builder(const Results& results, const int64_t* slots, const Frame& frame)
      : leaves_(results.leaves_),
        root_(results.root_),
        slots_(slots),
        frame_(frame),
        built_(leaves_.size()),
        adopted_(leaves_.size()) {
    std::fill_n(built_.data(), leaves_.size(), nullptr);
  }

  ~Builder() {
    for (size_t i = 0; i < leaves_.size(); ++i) Py_XDECREF(built_[i]);
    for (int i = 0; i < adopted_count_; ++i) Py_DECREF(adopted_[i].array);
  }

  py::object Build(const Node& node) {
    switch (node.kind) {
      case Node::kOutput: {
        PyObject*& leaf = built_[node.index];
        if (leaf == nullptr) {
          leaf = BuildLeaf(leaves_[node.index]).release().ptr();
        }
        return Share(leaf);
      }
      case Node::kRegister:
        return Share(frame_[node.index]);
      case Node::kConstant:
        return node.object;
      case Node::kTuple:
        return BuildChildren(node);
      case Node::kList:
        return Own(PySequence_List(BuildChildren(node).ptr()));
      case Node::kDict:
        return BuildDict(node);
      case Node::kCall:
        return Own(
            PyObject_CallObject(node.object.ptr(), BuildChildren(node).ptr()));
      case Node::kChoice:
        break;
    }
    return Build(Chosen(node));
  }

 private:
  struct Adopted {
    void* block;
    PyObject* array;
  };

  const Node& Chosen(const Node& choice) const {
    const int64_t index = slots_[leaves_[choice.index].first_slot];
    if (static_cast<uint64_t>(index) >= choice.children.size()) {
      PyErr_Format(PyExc_SystemError, "compiled code chose result %lld of %zu",
                   static_cast<long long>(index), choice.children.size());
      throw py::error_already_set();
    }
    return choice.children[index];
  }

  py::object BuildChildren(const Node& node) {
    py::object tuple = Own(PyTuple_New(node.children.size()));
    for (size_t i = 0; i < node.children.size(); ++i) {
      PyTuple_SET_ITEM(tuple.ptr(), i, Build(node.children[i]).release().ptr());
    }
    return tuple;
  }

  py::object BuildDict(const Node& node) {
    py::dict dict;
    for (size_t i = 0; i < node.children.size(); ++i) {
      dict[PyTuple_GET_ITEM(node.object.ptr(), i)] = Build(node.children[i]);
    }
    return std::move(dict);
  }

  py::object BuildLeaf(const Leaf& leaf) {
    const int64_t* slots = slots_ + leaf.first_slot;
    switch (leaf.kind) {
      case Leaf::kInt:
        return Own(PyLong_FromLongLong(slots[0]));
      case Leaf::kBool:
        return py::bool_(slots[0] != 0);
      case Leaf::kFloat:
        return Own(PyFloat_FromDouble(AsDouble(slots[0])));
      case Leaf::kComplex:
        return Own(
            PyComplex_FromDoubles(AsDouble(slots[0]), AsDouble(slots[1])));
      case Leaf::kScalar:
        return Own(PyArray_Scalar(const_cast<int64_t*>(slots),
                                  AsDtype(leaf.dtype), nullptr));
      case Leaf::kArray:
        break;
    }
    const ArrayOutput array{slots};
    if (PyObject* argument = frame_.ArrayOf(array.owner())) {
      return array.is_view() ? BuildView(leaf, argument) : Share(argument);
    }
    PyObject* owner = BlockOwner(leaf);
    return array.is_whole_block() ? Share(owner) : BuildView(leaf, owner);
  }

  py::object BuildView(const Leaf& leaf, PyObject* base) const {
    const ArrayOutput array{slots_ + leaf.first_slot};
    py::object view =
        NewArray(leaf.dtype, leaf.rank, array.slots + 2, array.data(),
                 leaf.writable && PyArray_ISWRITEABLE(AsArray(base)), base);
    Checked(PyArray_SetBaseObject(AsArray(view), Py_NewRef(base)));
    return view;
  }

  // The one array that owns the block under `leaf`.
  PyObject* BlockOwner(const Leaf& leaf) {
    const ArrayOutput array{slots_ + leaf.first_slot};
    void* const block = array.owner();
    for (int i = 0; i < adopted_count_; ++i) {
      if (adopted_[i].block == block) return adopted_[i].array;
    }
    py::object owner;
    if (const Leaf* whole =
            array.is_whole_block() ? &leaf : FindWhole(root_, block)) {
      owner = NewArray(whole->dtype, whole->rank,
                       slots_ + whole->first_slot + 2, block, whole->writable);
    } else {
      const int64_t flat[] = {xla::BlockHeader::Of(block)->bytes /
                                  PyDataType_ELSIZE(AsDtype(leaf.dtype)),
                              1};
      owner = NewArray(leaf.dtype, 1, flat, block, true);
    }
    AdoptBlock(AsArray(owner));
    adopted_[adopted_count_++] = {block, owner.ptr()};
    return owner.release().ptr();
  }

  // A leaf that is reached from `node` and is the block itself, or null.
  const Leaf* FindWhole(const Node& node, void* block) const {
    if (node.kind == Node::kChoice) return FindWhole(Chosen(node), block);
    if (node.kind == Node::kOutput) {
      const Leaf& leaf = leaves_[node.index];
      const ArrayOutput array{slots_ + leaf.first_slot};
      const bool found = leaf.kind == Leaf::kArray && array.is_whole_block() &&
                         array.owner() == block;
      return found ? &leaf : nullptr;
    }
    for (const Node& child : node.children) {
      if (const Leaf* leaf = FindWhole(child, block)) return leaf;
    }
    return nullptr;
  }

  const std::vector<Leaf>& leaves_;
  const Node& root_;
  const int64_t* slots_;
  const Frame& frame_;
  ScratchArray<PyObject*, 16> built_;
  ScratchArray<Adopted, 16> adopted_;
  int adopted_count_ = 0;
};

Results::Results(const py::tuple& outputs, py::handle result,
                 int register_count) {
  for (py::handle output : outputs) {
    leaves_.push_back(ParseLeaf(Description(output)));
  }
  root_ = ParseNode(Description(result), register_count);
}

Results::Leaf Results::ParseLeaf(Description description) {
  const std::string& kind = description.kind();
  Leaf leaf;
  int slots = 1;
  if (kind == "int") {
    leaf.kind = Leaf::kInt;
  } else if (kind == "bool") {
    leaf.kind = Leaf::kBool;
  } else if (kind == "float") {
    leaf.kind = Leaf::kFloat;
  } else if (kind == "complex") {
    leaf.kind = Leaf::kComplex;
    slots = 2;
  } else if (kind == "scalar") {
    leaf.kind = Leaf::kScalar;
    leaf.dtype = NumericDtype(description.Next());
    slots = SlotsOf(leaf.dtype);
  } else if (kind == "array") {
    leaf.kind = Leaf::kArray;
    leaf.dtype = NumericDtype(description.Next());
    leaf.rank = description.NextIndex(NPY_MAXDIMS + 1, "rank");
    leaf.writable = description.NextBool();
    slots = ArraySlots(leaf.rank);
  } else {
    description.Fail("unknown output");
  }
  description.ExpectEnd();
  leaf.first_slot = slot_count_;
  slot_count_ += slots;
  return leaf;
}

Results::Node Results::ParseNode(Description description,
                                 int register_count) const {
  const std::string& kind = description.kind();
  Node node;
  if (kind == "output" || kind == "choice") {
    node.kind = kind == "output" ? Node::kOutput : Node::kChoice;
    node.index = description.NextIndex(leaves_.size(), "output");
  } else if (kind == "register") {
    node.kind = Node::kRegister;
    node.index = description.NextIndex(register_count, "register");
  } else if (kind == "constant" || kind == "call") {
    node.kind = kind == "constant" ? Node::kConstant : Node::kCall;
    node.object = description.Next();
  } else if (kind == "tuple" || kind == "list") {
    node.kind = kind == "tuple" ? Node::kTuple : Node::kList;
  } else if (kind == "dict") {
    node.kind = Node::kDict;
    node.object = description.NextTuple();
  } else {
    description.Fail("unknown result");
  }
  const bool has_children = node.kind >= Node::kTuple;
  if (has_children) {
    for (py::handle child : description.NextTuple()) {
      node.children.push_back(ParseNode(Description(child), register_count));
    }
  }
  if (node.kind == Node::kDict &&
      py::len(node.object) != node.children.size()) {
    description.Fail("the keys and values differ in number");
  }
  description.ExpectEnd();
  return node;
}

py::object Results::Build(const int64_t* slots, const Frame& frame) const {
  return Builder(*this, slots, frame).Build(root_);
}

int Results::Node::Traverse(visitproc visit, void* arg) const {
  Py_VISIT(object.ptr());
  for (const Node& child : children) {
    if (const int result = child.Traverse(visit, arg)) return result;
  }
  return 0;
}

}  // namespace numfuse
