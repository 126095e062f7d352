#include "python/bindings/custom_ops.h"

#include <cstdint>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "xla/ops/bound_op.h"
#include "xla/ops/op_error.h"
#include "xla/ops/op_library.h"
#include "xla/ops/op_routines.h"

namespace numfuse {
namespace {

// An author's text need not be valid UTF-8.
py::object Text(const std::string& text) {
  return Own(
      PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

template <typename Items, typename Convert>
py::tuple TupleOf(const Items& items, Convert convert) {
  py::tuple tuple(items.size());
  for (size_t i = 0; i < items.size(); ++i) tuple[i] = convert(items[i]);
  return tuple;
}

py::object ExceptionFor(const xla::OpError& error) {
  const std::pair<int32_t, PyObject*> kinds[] = {
      {xla::kWrongType, PyExc_TypeError},
      {XLA_INVALID_ARGUMENT, PyExc_ValueError},
      {XLA_OUT_OF_RANGE, PyExc_IndexError},
      {XLA_RESOURCE_EXHAUSTED, PyExc_MemoryError},
      {XLA_UNIMPLEMENTED, PyExc_NotImplementedError}};
  py::handle kind = PyExc_RuntimeError;
  for (const auto& [code, type] : kinds) {
    if (code == error.code()) kind = type;
  }
  return kind(Text(error.what()));
}

void TranslateOpError(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const xla::OpError& error) {
    const py::object exception = ExceptionFor(error);
    py::set_error(py::type::handle_of(exception), exception);
  }
}

py::tuple ItemRow(const xla::AttrItem& item) {
  return py::make_tuple(item.number, py::bytes(item.bytes),
                        TupleOf(item.shape, [](int64_t size) { return size; }));
}

xla::AttrValue ValueFrom(py::handle rows) {
  xla::AttrValue value;
  for (const py::handle row : rows) {
    const py::tuple parts = Share(row);
    value.push_back({parts[0].cast<int64_t>(), parts[1].cast<std::string>()});
    for (const py::handle size : parts[2]) {
      value.back().shape.push_back(size.cast<int64_t>());
    }
  }
  return value;
}

py::tuple ArgRow(const xla::ArgDef& arg) {
  return py::make_tuple(arg.name, Text(SpecText(arg)), int{arg.dtype},
                        arg.type_attr, arg.count_attr);
}

py::tuple AttrRow(const xla::AttrDef& attr) {
  py::object default_value = py::none();
  if (attr.default_value) default_value = TupleOf(*attr.default_value, ItemRow);
  return py::make_tuple(attr.name, Text(SpecText(attr)),
                        xla::KindName(attr.kind), attr.is_list,
                        TupleOf(attr.allowed, ItemRow), default_value);
}

py::tuple OpRow(const xla::OpDef& op) {
  return py::make_tuple(reinterpret_cast<uintptr_t>(&op), op.name,
                        Text(op.raw->doc ? op.raw->doc : ""),
                        op.raw->is_stateful, TupleOf(op.inputs, ArgRow),
                        TupleOf(op.outputs, ArgRow),
                        TupleOf(op.attrs, AttrRow));
}

py::tuple LoadOpLibrary(const std::string& path) {
  try {
    const std::vector<xla::OpDef>& ops = xla::LoadOpLibrary(path);
    return py::make_tuple(reinterpret_cast<uintptr_t>(&ops),
                          TupleOf(ops, OpRow));
  } catch (const xla::OpError& error) {
    py::set_error(PyExc_ImportError, Text(error.what()));
    throw py::error_already_set();
  }
}

py::tuple FormulaRows(const xla::DimFormula& formula) {
  return TupleOf(formula, [](const XLA_DimStep& step) {
    return py::make_tuple(step.opcode, step.input, step.value);
  });
}

py::tuple BindOp(uintptr_t op, const py::tuple& attrs, const py::tuple& ranks) {
  xla::AttrValues values;
  for (const py::handle rows : attrs) {
    values.emplace_back();
    if (!rows.is_none()) values.back() = ValueFrom(rows);
  }
  std::vector<int32_t> input_ranks;
  for (const py::handle rank : ranks)
    input_ranks.push_back(rank.cast<int32_t>());
  const auto* bound =
      new xla::BoundOp(*reinterpret_cast<const xla::OpDef*>(op),
                       std::move(values), std::move(input_ranks));
  const py::capsule owner(
      bound, [](void* pointer) { delete static_cast<xla::BoundOp*>(pointer); });
  const auto requirement_row = [](const xla::SizeRequirement& each) {
    return py::make_tuple(FormulaRows(each.a), FormulaRows(each.b),
                          each.or_less, Text(each.message));
  };
  const auto output_row = [](const xla::OutputShape& shape) {
    return py::make_tuple(shape.rank, TupleOf(shape.dims, FormulaRows));
  };
  return py::make_tuple(
      owner, reinterpret_cast<uintptr_t>(bound),
      TupleOf(bound->output_types(), [](int type) { return type; }),
      TupleOf(bound->shapes().outputs, output_row),
      TupleOf(bound->shapes().requirements, requirement_row));
}

}  // namespace

void BindCustomOps(py::module_& module) {
  py::register_local_exception_translator(&TranslateOpError);
  module.def("load_op_library", &LoadOpLibrary);
  module.def("bind_op", &BindOp);
  module.def("gpu_op_attrs", [](uintptr_t address) {
    const auto& bound = *reinterpret_cast<const xla::BoundOp*>(address);
    return bound.RunsOnGpu() ? bound.late_count() : -1;
  });
  module.def("last_op_failure",
             [] { return ExceptionFor(xla::LastOpFailure()); });
}

}  // namespace numfuse
