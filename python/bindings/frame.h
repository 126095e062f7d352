// The working storage of one attempt to call one entry.

#ifndef PYTHON_BINDINGS_FRAME_H_
#define PYTHON_BINDINGS_FRAME_H_

#include <cstdint>
#include <memory>

#include "python/bindings/numpy_api.h"

namespace numfuse {

// An uninitialised array that is on the stack unless it is long.
template <typename T, size_t kOnStack>
class ScratchArray {
 public:
  explicit ScratchArray(size_t size)
      : heap_(size > kOnStack ? new T[size] : nullptr),
        data_(heap_ ? heap_.get() : stack_) {}
  ScratchArray(const ScratchArray&) = delete;
  ScratchArray& operator=(const ScratchArray&) = delete;

  T* data() const { return data_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  std::unique_ptr<T[]> heap_;
  T* data_;
  T stack_[kOnStack];
};

struct FrameSize {
  int registers = 0;
  int slots = 0;
  int arrays = 0;
};

class Frame {
 public:
  // The arguments, which the caller keeps alive, become the first registers.
  Frame(FrameSize size, PyObject* const* arguments, int argument_count)
      : registers_(size.registers),
        slots_(size.slots),
        owners_(size.arrays),
        argument_count_(argument_count),
        register_count_(argument_count) {
    for (int i = 0; i < argument_count; ++i) registers_[i] = arguments[i];
  }

  ~Frame() {
    for (int i = argument_count_; i < register_count_; ++i) {
      Py_DECREF(registers_[i]);
    }
  }

  PyObject* operator[](int index) const { return registers_[index]; }

  py::tuple Registers() const {
    const py::tuple tuple(register_count_);
    for (int i = 0; i < register_count_; ++i) {
      tuple[i] = py::handle(registers_[i]);
    }
    return tuple;
  }

  // Steals the reference.
  void AddRegister(PyObject* value) { registers_[register_count_++] = value; }

  // The `args` of the generated code.
  int64_t* slots() const { return slots_.data(); }

  int64_t* AddSlots(int count) {
    slot_count_ += count;
    return slots() + slot_count_ - count;
  }

  // Returns the owner that stands for an array in a register.
  int64_t AddOwner(PyObject* array) {
    Owner& owner = owners_[owner_count_++];
    owner = {kImmortal, array};
    return reinterpret_cast<int64_t>(&owner.array);
  }

  // The array that `owner` stands for, or null if it is a block.
  PyObject* ArrayOf(void* owner) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(owner) -
                             reinterpret_cast<uintptr_t>(owners_.data());
    if (offset >= owner_count_ * sizeof(Owner)) return nullptr;
    return *static_cast<PyObject**>(owner);
  }

 private:
  static constexpr int64_t kImmortal = int64_t{1} << 62;

  struct Owner {
    int64_t reference_count;
    PyObject* array;
  };

  ScratchArray<PyObject*, 48> registers_;
  ScratchArray<int64_t, 96> slots_;
  ScratchArray<Owner, 16> owners_;
  int argument_count_;
  int register_count_;
  int slot_count_ = 0;
  int owner_count_ = 0;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_FRAME_H_
