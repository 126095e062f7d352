// Shape functions, which say how an op's outputs are shaped.
//
//   void MatVecShape(ShapeContext& c) {
//     const Shape matrix = c.InputWithRank(0, 2);
//     const Shape vector = c.InputWithRank(1, 1);
//     c.RequireEqual(matrix[1], vector[0], "the inner sizes differ");
//     c.SetOutput(0, {matrix[0]});
//   }
//
// One sees the ranks and the attrs, but each size only as a formula. So it runs
// once, and compiled code applies the formulas to whatever sizes it meets.

#ifndef XLA_OPS_API_SHAPE_INFERENCE_H_
#define XLA_OPS_API_SHAPE_INFERENCE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/api/attrs.h"
#include "xla/ops/api/status.h"

namespace xla::op {

// A size, as a formula over the sizes of the inputs.
class Dim {
 public:
  // Implicit, so that numbers may stand in formulas and shapes.
  Dim(int64_t size) : steps_{{XLA_DIM_CONSTANT, 0, size}} {}

  friend Dim operator+(Dim a, const Dim& b) { return a.Apply(XLA_DIM_ADD, b); }
  friend Dim operator-(Dim a, const Dim& b) {
    return a.Apply(XLA_DIM_SUBTRACT, b);
  }
  friend Dim operator*(Dim a, const Dim& b) {
    return a.Apply(XLA_DIM_MULTIPLY, b);
  }
  friend Dim Min(Dim a, const Dim& b) { return a.Apply(XLA_DIM_MIN, b); }
  friend Dim Max(Dim a, const Dim& b) { return a.Apply(XLA_DIM_MAX, b); }

  // Rounds down. The divisor must be positive.
  friend Dim operator/(Dim a, int64_t divisor) {
    a.steps_.push_back({XLA_DIM_DIVIDE, 0, divisor});
    return a;
  }

 private:
  friend class ShapeContext;

  explicit Dim(XLA_DimStep step) : steps_{step} {}

  Dim Apply(XLA_DimOpcode opcode, const Dim& other) {
    steps_.insert(steps_.end(), other.steps_.begin(), other.steps_.end());
    steps_.push_back({opcode, 0, 0});
    return std::move(*this);
  }

  XLA_Dim raw() const { return {steps_.data(), steps_.size()}; }

  std::vector<XLA_DimStep> steps_;
};

using Shape = std::vector<Dim>;

inline Dim NumElements(const Shape& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = count * dim;
  return count;
}

// Inputs and outputs are numbered with their lists flattened.
class ShapeContext : public Attrs {
 public:
  explicit ShapeContext(XLA_ShapeContext* raw) : Attrs(&raw->op), raw_(raw) {}

  int num_inputs() const { return raw_->input_count; }
  int num_outputs() const { return raw_->output_count; }

  Shape Input(int index) const {
    OP_REQUIRES(index >= 0 && index < num_inputs(),
                Internal("there is no input ", index));
    Shape shape;
    for (int axis = 0; axis < raw_->input_ranks[index]; ++axis) {
      shape.push_back(Dim(XLA_DimStep{XLA_DIM_INPUT, index, axis}));
    }
    return shape;
  }

  // Refuses calls in which the input has another rank.
  Shape InputWithRank(int index, size_t rank) const {
    Shape shape = Input(index);
    OP_REQUIRES(shape.size() == rank,
                InvalidArgument("input ", index, " must have rank ", rank,
                                ", not ", shape.size()));
    return shape;
  }

  // These refuse calls, with the message and the two sizes.
  void RequireEqual(const Dim& a, const Dim& b, const std::string& message) {
    raw_->require(raw_, a.raw(), b.raw(), false, message.c_str());
  }
  void RequireAtMost(const Dim& a, const Dim& b, const std::string& message) {
    raw_->require(raw_, a.raw(), b.raw(), true, message.c_str());
  }

  // numfuse allocates the output, and the kernel fills it in.
  void SetOutput(int index, const Shape& shape) {
    std::vector<XLA_Dim> dims;
    for (const Dim& dim : shape) dims.push_back(dim.raw());
    raw_->set_output(raw_, index, static_cast<int>(dims.size()), dims.data());
  }

  // For sizes that depend on the elements: the kernel allocates the output.
  void SetOutputRank(int index, int rank) {
    raw_->set_output(raw_, index, rank, nullptr);
  }

 private:
  XLA_ShapeContext* raw_;
};

// The first output has the shape of the first input.
inline void UnchangedShape(ShapeContext& c) { c.SetOutput(0, c.Input(0)); }

// The first output has rank 0.
inline void ScalarShape(ShapeContext& c) { c.SetOutput(0, {}); }

}  // namespace xla::op

#endif  // XLA_OPS_API_SHAPE_INFERENCE_H_
