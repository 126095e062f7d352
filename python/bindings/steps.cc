#include "python/bindings/steps.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "python/bindings/objects.h"

namespace numfuse {
namespace {

using Kind = Steps::Kind;
using Step = Steps::Step;

Kind KindOf(const Description& description) {
  static const std::map<std::string, Kind> kKinds = {
      {"constant", Kind::kConstant},
      {"attr", Kind::kAttr},
      {"item", Kind::kItem},
      {"global", Kind::kGlobal},
      {"cell", Kind::kCell},
      {"type_of", Kind::kTypeOf},
      {"is", Kind::kIs},
      {"same", Kind::kSame},
      {"distinct", Kind::kDistinct},
      {"type", Kind::kType},
      {"equal", Kind::kEqual},
      {"length", Kind::kLength},
      {"keys", Kind::kKeys},
      {"missing", Kind::kMissing},
      {"holds", Kind::kHolds},
      {"disjoint", Kind::kDisjoint},
      {"int", Kind::kInt},
      {"bool", Kind::kBool},
      {"float", Kind::kFloat},
      {"complex", Kind::kComplex},
      {"scalar", Kind::kScalar},
      {"pointer", Kind::kPointer},
      {"address", Kind::kAddress},
      {"array", Kind::kArray}};
  const auto found = kKinds.find(description.kind());
  if (found == kKinds.end()) description.Fail("unknown step");
  return found->second;
}

// Takes the new reference, or null, that a read returned.
bool Keep(PyObject* value, Frame& frame) {
  if (value == nullptr) return false;
  frame.AddRegister(value);
  return true;
}

bool PassBytes(const void* value, size_t size, Frame& frame) {
  int64_t* slots = frame.AddSlots((size + 7) / 8);
  slots[0] = 0;
  std::memcpy(slots, value, size);
  return true;
}

template <typename T>
bool PassValue(T value, Frame& frame) {
  return PassBytes(&value, sizeof(value), frame);
}

bool PassInt(PyObject* value, int64_t low, int64_t high, Frame& frame) {
  if (!PyLong_CheckExact(value)) return false;
  int overflow;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  return !overflow && low <= number && number <= high &&
         PassValue(number, frame);
}

bool PassScalar(PyObject* value, PyArray_Descr* dtype, Frame& frame) {
  if (Py_TYPE(value) != dtype->typeobj) {
    // np.longlong is a class apart from np.int64, with an equal dtype.
    const bool is_twin = (dtype->type_num == NPY_LONG &&
                          Py_TYPE(value) == &PyLongLongArrType_Type) ||
                         (dtype->type_num == NPY_ULONG &&
                          Py_TYPE(value) == &PyULongLongArrType_Type);
    if (!is_twin) return false;
  }
  return PassBytes(ScalarBytes(value), PyDataType_ELSIZE(dtype), frame);
}

bool PassPointer(PyObject* capsule, PyObject* name, Frame& frame) {
  void* pointer = PyCapsule_GetPointer(
      capsule, name == Py_None ? nullptr : PyUnicode_AsUTF8(name));
  return pointer != nullptr && PassValue(pointer, frame);
}

// Looking where the key was last time is quicker than hashing it.
bool Holds(PyObject* dict, const Step& step) {
  PyObject* const name = PyTuple_GET_ITEM(step.object.ptr(), 0);
  PyObject* const expected = PyTuple_GET_ITEM(step.object.ptr(), 1);
  PyObject *key, *value;
  Py_ssize_t next = step.position;
  if (PyDict_Next(dict, &next, &key, &value) && key == name) {
    return value == expected;
  }
  Py_ssize_t here = next = 0;
  while (PyDict_Next(dict, &next, &key, &value) && key != name) here = next;
  step.position = here;
  return PyDict_Check(dict) && PyDict_GetItemWithError(dict, name) == expected;
}

// A step that fails may leave a Python exception set.
bool RunStep(const Step& step, Frame& frame) {
  PyObject* const object = step.object.ptr();
  if (step.kind == Kind::kConstant) return Keep(Py_NewRef(object), frame);
  PyObject* const subject = frame[step.subject];
  auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(subject));
  switch (step.kind) {
    case Kind::kConstant:
      break;
    case Kind::kAttr:
      return Keep(ReadAttribute(subject, object), frame);
    case Kind::kItem:
      return Keep(ReadItem(subject, object), frame);
    case Kind::kGlobal:
      return Keep(ReadGlobal(subject, object), frame);
    case Kind::kCell:
      return Keep(ReadCell(subject, step.first), frame);
    case Kind::kTypeOf:
      return Keep(Py_NewRef(type), frame);
    case Kind::kIs:
      return subject == object;
    case Kind::kSame:
      return subject == frame[step.first];
    case Kind::kDistinct:
      return subject != frame[step.first];
    case Kind::kType:
      return type == object;
    case Kind::kEqual:
      return AreInterchangeable(subject, object);
    case Kind::kLength:
      return PyObject_Length(subject) == step.first;
    case Kind::kKeys:
      return HasKeys(subject, object);
    case Kind::kMissing:
      return LacksOwnAttribute(subject, object);
    case Kind::kHolds:
      return Holds(subject, step);
    case Kind::kDisjoint:
      return PyArray_Check(subject) && PyArray_Check(frame[step.first]) &&
             AreDisjoint(AsArray(subject), AsArray(frame[step.first]));
    case Kind::kInt:
      return PassInt(subject, step.first, step.second, frame);
    case Kind::kBool:
      return PyBool_Check(subject) &&
             PassValue<int64_t>(subject == Py_True, frame);
    case Kind::kFloat:
      return PyFloat_CheckExact(subject) &&
             PassValue(PyFloat_AS_DOUBLE(subject), frame);
    case Kind::kComplex:
      return PyComplex_CheckExact(subject) &&
             PassValue(PyComplex_AsCComplex(subject), frame);
    case Kind::kScalar:
      return PassScalar(subject, AsDtype(object), frame);
    case Kind::kPointer:
      return PassPointer(subject, object, frame);
    case Kind::kAddress:
      return PassValue(subject, frame);
    case Kind::kArray:
      return type == object && step.array.Pass(AsArray(subject), frame);
  }
  return false;
}

py::object ArrayClass(Description& description) {
  if (!description.HasNext()) {
    return Share(reinterpret_cast<PyObject*>(&PyArray_Type));
  }
  py::object cls = description.Next();
  if (!PyType_Check(cls.ptr()) ||
      !PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(cls.ptr()),
                        &PyArray_Type)) {
    description.Fail("not a subclass of ndarray");
  }
  return cls;
}

}  // namespace

Steps::Steps(const py::tuple& descriptions, int argument_count) {
  frame_size_.registers = argument_count;
  for (py::handle description : descriptions) {
    steps_.push_back(Parse(Description(description)));
  }
}

Step Steps::Parse(Description description) {
  const auto next_register = [&] {
    return description.NextIndex(frame_size_.registers, "register");
  };
  Step step;
  step.kind = KindOf(description);
  if (step.kind != Kind::kConstant) step.subject = next_register();
  switch (step.kind) {
    case Kind::kConstant:
    case Kind::kItem:
    case Kind::kIs:
    case Kind::kType:
    case Kind::kEqual:
      step.object = description.Next();
      break;
    case Kind::kAttr:
    case Kind::kGlobal:
    case Kind::kMissing:
      step.object = Interned(description.Next());
      break;
    case Kind::kHolds: {
      const py::object key = description.Next();
      step.object = py::make_tuple(key, description.Next());
      break;
    }
    case Kind::kCell:
    case Kind::kLength:
      step.first = description.NextInt();
      if (step.first < 0) description.Fail("negative number");
      break;
    case Kind::kTypeOf:
      break;
    case Kind::kSame:
    case Kind::kDistinct:
    case Kind::kDisjoint:
      step.first = next_register();
      break;
    case Kind::kKeys:
      step.object = description.NextTuple();
      break;
    case Kind::kInt:
      step.first = description.NextInt();
      step.second = description.NextInt();
      [[fallthrough]];
    case Kind::kBool:
    case Kind::kFloat:
    case Kind::kAddress:
      frame_size_.slots += 1;
      break;
    case Kind::kComplex:
      frame_size_.slots += 2;
      break;
    case Kind::kScalar:
      step.object = NumericDtype(description.Next());
      frame_size_.slots += SlotsOf(step.object);
      break;
    case Kind::kPointer:
      step.object = description.Next();
      if (!step.object.is_none()) step.object = Interned(step.object);
      frame_size_.slots += 1;
      break;
    case Kind::kArray:
      step.array = ArrayGuard(description);
      step.object = ArrayClass(description);
      frame_size_.slots += ArraySlots(step.array.rank());
      frame_size_.arrays += 1;
      break;
  }
  description.ExpectEnd();
  const bool is_read = step.kind <= Kind::kTypeOf;
  frame_size_.registers += is_read;
  return step;
}

bool Steps::PassesArray(int register_index) const {
  return std::any_of(steps_.begin(), steps_.end(), [&](const Step& step) {
    return step.kind == Kind::kArray && step.subject == register_index;
  });
}

int Steps::Run(Frame& frame) const {
  for (const Step& step : steps_) {
    if (RunStep(step, frame)) continue;
    if (PyErr_Occurred()) {
      if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        throw py::error_already_set();
      }
      PyErr_Clear();
    }
    return &step - steps_.data();
  }
  return kAllPassed;
}

int Steps::Traverse(visitproc visit, void* arg) const {
  for (const Step& step : steps_) Py_VISIT(step.object.ptr());
  return 0;
}

}  // namespace numfuse
