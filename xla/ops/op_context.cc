#include "xla/ops/op_context.h"

#include <string>

namespace xla {
namespace {

XLA_AttrItem RawItem(const AttrItem& item) {
  const XLA_Tensor tensor{const_cast<char*>(item.bytes.data()),
                          item.shape.data(),
                          static_cast<int32_t>(item.shape.size()),
                          static_cast<int32_t>(item.number)};
  return {
      item.number, item.real(), {item.bytes.data(), item.bytes.size()}, tensor};
}

}  // namespace

const AttrValue& KnownValue(const OpDef& op, const AttrValues& values,
                            int attr) {
  if (!values[attr]) {
    throw OpError("attr '" + op.attrs[attr].name + "' decides the outputs",
                  XLA_FAILED_PRECONDITION);
  }
  return *values[attr];
}

void OpCall::Fail(XLA_OpContext* raw, int32_t code, const char* message) {
  From<OpCall>(raw).Serve(
      [&] { throw OpError(message != nullptr ? message : "failed", code); });
}

int64_t OpCall::Attr(XLA_OpContext* raw, const char* name, int32_t kind,
                     bool is_list, int64_t index, XLA_AttrItem* item) {
  OpCall& call = From<OpCall>(raw);
  int64_t count = -1;
  call.Serve([&] {
    const int found = call.op_.FindAttr(name);
    if (found < 0) {
      throw OpError("there is no attr '" + std::string(name) + "' to read",
                    XLA_INTERNAL);
    }
    const AttrDef& attr = call.op_.attrs[found];
    if (attr.kind != kind || attr.is_list != is_list) {
      throw OpError("attr '" + attr.name + "' is declared as " +
                        KindName(attr.kind, attr.is_list) +
                        ", but is read as another kind",
                    XLA_INTERNAL);
    }
    const AttrValue& value = KnownValue(call.op_, call.values_, found);
    count = value.size();
    if (index >= 0 && index < count) *item = RawItem(value[index]);
  });
  return count;
}

}  // namespace xla
