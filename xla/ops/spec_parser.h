// Reads the specs of attrs, inputs and outputs (docs/custom_ops.md).
//
// Bad text gives an OpError that says what was expected, and quotes the spec
// and the part of it that was not parsed.

#ifndef XLA_OPS_SPEC_PARSER_H_
#define XLA_OPS_SPEC_PARSER_H_

#include <string_view>

#include "xla/ops/attr.h"

namespace xla {

// `name: kind [>= minimum] [= default]`. The default must be a valid value.
AttrDef ParseAttrSpec(std::string_view spec);

// `name: [count *] type`. The attrs that it names are not looked up.
ArgDef ParseArgSpec(std::string_view spec);

}  // namespace xla

#endif  // XLA_OPS_SPEC_PARSER_H_
