#include "python/bindings/held_generators.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "python/bindings/with_gil.h"

namespace numfuse {
namespace {

// Set when the first RandomState is compiled.
int64_t spare_offset = -1;
PyTypeObject* random_state_type = nullptr;
PyObject* global_random_state = nullptr;  // Never released.

// The attributes that every call reads, interned once and never released.
struct Names {
  static py::handle Of(const char* text) {
    return Own(PyUnicode_InternFromString(text)).release();
  }
  py::handle bit_generator = Of("_bit_generator"), capsule = Of("capsule"),
             lock = Of("lock"), acquire = Of("acquire"),
             release = Of("release");
};

const Names& GetNames() {
  static const Names names;
  return names;
}

void Unlock(py::handle lock) {
  Own(PyObject_CallMethodNoArgs(lock.ptr(), GetNames().release.ptr()));
}

SpareNormal* SpareOf(py::handle random_state, int64_t offset) {
  return reinterpret_cast<SpareNormal*>(
      reinterpret_cast<char*>(random_state.ptr()) + offset);
}

// The bytes in which one of NumPy's own bit generators keeps all of its state:
// what its class adds to BitGenerator. Empty for any other class.
std::pair<char*, size_t> StateBytes(py::handle bit_generator) {
  const PyTypeObject* type = Py_TYPE(bit_generator.ptr());
  if (std::string_view(type->tp_name).rfind("numpy.random._", 0) != 0) {
    return {};
  }
  const Py_ssize_t start = type->tp_base->tp_basicsize;
  return {reinterpret_cast<char*>(bit_generator.ptr()) + start,
          type->tp_basicsize - start};
}

}  // namespace

int64_t FindSpareNormal() {
  using py::literals::operator""_a;
  const py::module_ mtrand = py::module_::import("numpy.random.mtrand");
  global_random_state = py::object(mtrand.attr("_rand")).release().ptr();
  const py::object probe = mtrand.attr("RandomState")(0);
  probe.attr("standard_normal")();
  const py::object state = probe.attr("get_state")("legacy"_a = false);
  const auto value = state["gauss"].cast<double>();
  random_state_type = Py_TYPE(probe.ptr());
  const int64_t last = random_state_type->tp_basicsize - sizeof(SpareNormal);
  for (int64_t offset = 0; offset <= last; offset += alignof(SpareNormal)) {
    const SpareNormal* spare = SpareOf(probe, offset);
    if (spare->is_present == 1 && spare->value == value) {
      return spare_offset = offset;
    }
  }
  return -1;
}

PyObject* GlobalRandomState() { return global_random_state; }

const RandomSource* HeldGenerators::HoldNew(PyObject* generator) {
  const bool is_held = WithGil([&] {
    Held held{};
    held.generator = Share(generator);
    held.bit_generator = held.generator.attr(GetNames().bit_generator);
    held.source.bits = held.bit_generator.attr(GetNames().capsule)
                           .cast<py::capsule>()
                           .get_pointer<bitgen_t>();
    if (Py_TYPE(generator) == random_state_type) {
      held.source.spare = SpareOf(generator, spare_offset);
    }
    Lock(held);
    Held& added = held_.emplace_back(std::move(held));
    if (added.source.spare != nullptr) added.saved_spare = *added.source.spare;
    if (const auto [bytes, size] = StateBytes(added.bit_generator); size > 0) {
      added.saved_bytes.assign(bytes, size);
    } else {
      added.saved_state = added.bit_generator.attr("state");
    }
  });
  return is_held ? &held_.back().source : nullptr;
}

void HeldGenerators::Lock(Held& held) {
  py::object lock = held.bit_generator.attr(GetNames().lock);
  const auto has_it = [&](const Held& other) { return other.lock.is(lock); };
  if (std::any_of(held_.begin(), held_.end(), has_it)) return;
  const py::object acquire = lock.attr(GetNames().acquire);
  if (!acquire(false).cast<bool>()) {
    // Waiting with other locks in hand could deadlock. Each is taken again at
    // its next draw; what other threads drew meanwhile must not be undone.
    for (Held& other : std::exchange(held_, {})) {
      if (other.lock) Unlock(other.lock);
    }
    acquire();
  }
  held.lock = std::move(lock);
}

py::object HeldGenerators::CallUnlocked(py::handle function,
                                        const py::list& arguments) {
  std::vector<Held> unlocked = std::exchange(held_, {});
  for (Held& held : unlocked) {
    if (held.lock) Unlock(std::exchange(held.lock, {}));
  }
  py::object result = function(*arguments);
  for (Held& held : unlocked) {
    Lock(held);
    held_.push_back(std::move(held));
  }
  return result;
}

void HeldGenerators::ReleaseAll(bool undo) {
  const py::error_scope pending;
  // Last first: where two generators share their bits, the earlier copy wins.
  for (; !held_.empty(); held_.pop_back()) {
    const Held& held = held_.back();
    if (undo) {
      if (held.source.spare != nullptr) *held.source.spare = held.saved_spare;
      if (held.saved_state) {
        held.bit_generator.attr("state") = held.saved_state;
      } else {
        held.saved_bytes.copy(StateBytes(held.bit_generator).first,
                              held.saved_bytes.size());
      }
    }
    if (held.lock) Unlock(held.lock);
  }
  kept_.clear();
}

}  // namespace numfuse
