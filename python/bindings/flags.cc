#include "python/bindings/flags.h"

#include <pybind11/stl.h>

#include <exception>
#include <map>
#include <string>
#include <variant>

#include "xla/flags/flags.h"

namespace numfuse {
namespace {

namespace py = pybind11;

// Flags hold file names and come from the environment, so they need not be
// valid UTF-8.
py::object ToPython(const std::string& text) {
  PyObject* decoded =
      PyUnicode_DecodeFSDefaultAndSize(text.data(), text.size());
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(decoded);
}
py::object ToPython(bool value) { return py::bool_(value); }
py::object ToPython(int64_t value) { return py::int_(value); }
py::object ToPython(xla::Isa isa) { return py::str(xla::IsaName(isa)); }
py::object ToPython(const xla::StringList& items) {
  py::tuple tuple(items.size());
  for (size_t i = 0; i < items.size(); ++i) tuple[i] = ToPython(items[i]);
  return tuple;
}
py::object ToPython(const xla::FlagValue& value) {
  return std::visit([](const auto& held) { return ToPython(held); }, value);
}

py::object GetFlag(const std::string& name) {
  const xla::FlagSpec& spec = xla::FindFlag(xla::DeclaredFlags(), name);
  return ToPython(xla::GetFlags().by_name.at(spec.name));
}

py::dict LoadFlagsFromEnv() {
  py::dict shared;
  for (const auto& [name, value] : xla::LoadFlagsFromEnvOnce()) {
    shared[name.c_str()] = ToPython(value);
  }
  return shared;
}

// (name, default, changes code, help) for each flag.
py::list DeclaredFlags() {
  py::list rows;
  for (const xla::FlagSpec& spec : xla::DeclaredFlags()) {
    rows.append(py::make_tuple(spec.name, ToPython(spec.default_value),
                               spec.effect == xla::FlagEffect::kChangesCode,
                               spec.help));
  }
  return rows;
}

void TranslateFlagError(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const xla::FlagError& error) {
    py::set_error(PyExc_ValueError, ToPython(std::string(error.what())));
  }
}

}  // namespace

void BindFlags(py::module_& module) {
  py::register_local_exception_translator(&TranslateFlagError);
  module.def("declared_flags", &DeclaredFlags);
  module.def("get_flag", &GetFlag);
  module.def("set_flags", [](const std::map<std::string, std::string>& texts) {
    xla::SetFlags(texts);
  });
  module.def("load_flags_from_env", &LoadFlagsFromEnv);
  module.def("codegen_flags_id", &xla::CodegenFlagsId);
}

}  // namespace numfuse
