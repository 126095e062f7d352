// Runs an op's shape function, and records what it says.

#ifndef XLA_OPS_SHAPE_RULE_H_
#define XLA_OPS_SHAPE_RULE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/op_context.h"
#include "xla/ops/op_library.h"

namespace xla {

// Well formed: it leaves one number, and names only axes that exist.
using DimFormula = std::vector<XLA_DimStep>;

struct SizeRequirement {
  DimFormula a, b;
  bool or_less;
  std::string message;
};

struct OutputShape {
  bool is_left_to_kernel() const {
    return rank != static_cast<int>(dims.size());
  }

  int rank = -1;  // If it is unknown.
  std::vector<DimFormula> dims;
};

struct ShapeRule {
  std::vector<SizeRequirement> requirements;
  std::vector<OutputShape> outputs;
};

// Throws an OpError if the function refuses the ranks or attrs, or is faulty.
ShapeRule InferShapes(const OpDef& op, const AttrValues& attrs,
                      const std::vector<int32_t>& input_ranks,
                      int output_count);

}  // namespace xla

#endif  // XLA_OPS_SHAPE_RULE_H_
