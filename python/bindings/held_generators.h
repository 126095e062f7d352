// The random generators that one call of generated code draws from.
//
// At its first draw a generator is locked, as NumPy locks it, and its state is
// copied, so that a call that restarts in Python can take its draws back.

#ifndef PYTHON_BINDINGS_HELD_GENERATORS_H_
#define PYTHON_BINDINGS_HELD_GENERATORS_H_

#include <string>
#include <vector>

#include "python/bindings/numpy_api.h"

// After Python.h, which it needs.
#include <numpy/random/bitgen.h>

namespace numfuse {

// The normal deviate that a RandomState keeps from the last pair that it made.
// This mirrors a private part of that object: see FindSpareNormal().
struct SpareNormal {
  bitgen_t* bits;
  int is_present;
  double value;
};

// Where the SpareNormal lies in every RandomState, found by experiment, or -1.
int64_t FindSpareNormal();

// The RandomState behind np.random.rand, once FindSpareNormal() has run.
PyObject* GlobalRandomState();

// What draws work on. `spare` is null for a Generator.
struct RandomSource {
  bitgen_t* bits;
  SpareNormal* spare;
};

class HeldGenerators {
 public:
  // The source of a Generator or RandomState, locked until Release(). Needs no
  // GIL. Null, with a Python exception set, if that fails.
  const RandomSource* Hold(PyObject* generator) {
    for (const Held& held : held_) {
      if (held.generator.ptr() == generator) return &held.source;
    }
    return HoldNew(generator);
  }

  // Calls `function`, which may take the locks itself. Needs the GIL.
  py::object CallUnlocked(py::handle function, const py::list& arguments);

  // Keeps an object alive until Release(). Needs the GIL.
  void Keep(py::object object) { kept_.push_back(std::move(object)); }

  // Unlocks all, and with `undo` restores their states. Needs the GIL, and
  // leaves a pending Python exception as it is.
  void Release(bool undo) {
    if (!held_.empty() || !kept_.empty()) ReleaseAll(undo);
  }

 private:
  struct Held {
    py::object generator;
    py::object bit_generator;
    py::object lock;  // Null unless this entry has to release it.
    RandomSource source;
    // The state at the first draw: the bytes of one of NumPy's own bit
    // generators, which are much quicker to copy, or else its `state`.
    std::string saved_bytes;
    py::object saved_state;
    SpareNormal saved_spare;
  };

  const RandomSource* HoldNew(PyObject* generator);
  void Lock(Held& held);
  void ReleaseAll(bool undo);

  std::vector<Held> held_;
  std::vector<py::object> kept_;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_HELD_GENERATORS_H_
