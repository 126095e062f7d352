#include "xla/ops/shape_rule.h"

#include <utility>

#include "xla/ops/op_error.h"

namespace xla {
namespace {

class ShapeCall : public OpCall {
 public:
  ShapeCall(const OpDef& op, const AttrValues& attrs,
            const std::vector<int32_t>& ranks, int output_count)
      : OpCall(op, attrs),
        handle_{this,
                {Functions(), ranks.data(), static_cast<int32_t>(ranks.size()),
                 output_count, Require, SetOutput}},
        rule_{{}, std::vector<OutputShape>(output_count)} {}

  ShapeRule Run(const XLA_OpDef& op) {
    if (op.infer_shapes != nullptr) op.infer_shapes(op.closure, &handle_.raw);
    ThrowIfFailed();
    return std::move(rule_);
  }

 private:
  static OpError Fault(const std::string& deed) {
    return OpError("the shape function " + deed, XLA_INTERNAL);
  }

  DimFormula Checked(XLA_Dim dim) const {
    const XLA_ShapeContext& raw = handle_.raw;
    const DimFormula formula(dim.steps, dim.steps + dim.count);
    int64_t depth = 0;
    for (const auto [opcode, input, value] : formula) {
      if (opcode == XLA_DIM_INPUT &&
          (input < 0 || input >= raw.input_count || value < 0 ||
           value >= raw.input_ranks[input])) {
        throw Fault("names an axis that no input has");
      }
      if (opcode == XLA_DIM_DIVIDE && value <= 0) {
        throw OpError("a size cannot be divided by " + std::to_string(value));
      }
      depth += opcode < XLA_DIM_DIVIDE ? 1 : opcode > XLA_DIM_DIVIDE ? -1 : 0;
      if (opcode < 0 || opcode > XLA_DIM_MAX || depth < 1) {
        throw Fault("gives a malformed size");
      }
    }
    if (depth != 1) throw Fault("gives a malformed size");
    return formula;
  }

  static void Require(XLA_ShapeContext* raw, XLA_Dim a, XLA_Dim b, bool or_less,
                      const char* message) {
    ShapeCall& call = From<ShapeCall>(raw);
    call.Serve([&] {
      call.rule_.requirements.push_back(
          {call.Checked(a), call.Checked(b), or_less, message});
    });
  }

  static void SetOutput(XLA_ShapeContext* raw, int32_t index, int32_t rank,
                        const XLA_Dim* dims) {
    ShapeCall& call = From<ShapeCall>(raw);
    call.Serve([&] {
      if (index < 0 || index >= raw->output_count) {
        throw Fault("sets output " + std::to_string(index) +
                    ", which does not exist");
      }
      if (rank < 0 || rank > XLA_MAX_RANK) {
        throw OpError("an output cannot have rank " + std::to_string(rank));
      }
      OutputShape shape{rank, {}};
      for (int axis = 0; dims != nullptr && axis < rank; ++axis) {
        shape.dims.push_back(call.Checked(dims[axis]));
      }
      call.rule_.outputs[index] = std::move(shape);
    });
  }

  Handle<XLA_ShapeContext> handle_;
  ShapeRule rule_;
};

}  // namespace

ShapeRule InferShapes(const OpDef& op, const AttrValues& attrs,
                      const std::vector<int32_t>& input_ranks,
                      int output_count) {
  return ShapeCall(op, attrs, input_ranks, output_count).Run(*op.raw);
}

}  // namespace xla
