// Ops that use each part of the API, and misuse it in each way.

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <sstream>

#include "xla/ops/api/op.h"

using namespace xla::op;

#define KERNEL(name)                              \
  struct name##Op {                               \
    void Compute(KernelContext& c) const;         \
  };                                              \
  REGISTER_KERNEL_BUILDER(Name(#name), name##Op); \
  void name##Op::Compute(KernelContext& c) const

REGISTER_OP("MatVec")
    .Input("a: double")
    .Input("x: double")
    .Output("y: double")
    .Attr("scale: float = 1")
    .SetShapeFn([](ShapeContext& c) {
      const Shape a = c.InputWithRank(0, 2), x = c.InputWithRank(1, 1);
      c.RequireEqual(a[1], x[0], "the {inner} sizes differ");
      c.SetOutput(0, {a[0]});
    });
KERNEL(MatVec) {
  const auto a = c.Input(0).flat<double>(), x = c.Input(1).flat<double>();
  const auto y = c.Output(0).flat<double>();
  const double scale = c.GetAttr<double>("scale");
  c.ParallelFor(y.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      y[i] = 0;
      for (int64_t j = 0; j < x.size(); ++j) y[i] += a[i * x.size() + j] * x[j];
      y[i] *= scale;
    }
  });
}

REGISTER_OP("Windows")
    .Input("x: int64")
    .Output("windows: int64")
    .Attr("width: int >= 1")
    .Attr("step: int = 1")
    .SetShapeFn([](ShapeContext& c) {
      const Dim n = NumElements(c.Input(0)), width = c.GetAttr<int>("width");
      c.RequireAtMost(1, n, "there are no elements");
      c.SetOutput(0, {(n - width) / c.GetAttr<int>("step") + 1,
                      Max(Min(width, n), width)});
    });
KERNEL(Windows) {
  const MutableTensor out = c.Output(0);
  for (int64_t i = 0; i < out.dim(0); ++i) {
    std::copy_n(&c.Input(0).flat<int64_t>()[i * c.GetAttr<int>("step")],
                out.dim(1), &out.flat<int64_t>()[i * out.dim(1)]);
  }
}

REGISTER_OP("Positive")
    .Input("x: double")
    .Output("kept: double")
    .Output("count: int64")
    .SetShapeFn([](ShapeContext& c) {
      c.SetOutputRank(0, 1);
      c.SetOutput(1, {});
    });
KERNEL(Positive) {
  const auto x = c.Input(0).flat<double>();
  const auto kept = c.AllocateTemp<double>(x.size());
  const int64_t count = std::copy_if(x.begin(), x.end(), kept.data(),
                                     [](double v) { return v > 0; }) -
                        kept.data();
  std::copy_n(kept.data(), count,
              c.AllocateOutput(0, {count}).flat<double>().data());
  c.Output(1).flat<int64_t>()[0] = count;
}

// Gives its inputs in reverse order.
REGISTER_OP("Reverse2DList")
    .Attr("N: int >= 1")
    .Attr("T: {float, int16, complex128, bool}")
    .Input("in: N * T")
    .Output("out: N * T")
    .SetShapeFn([](ShapeContext& c) {
      for (int i = 0; i < c.num_inputs(); ++i)
        c.SetOutput(c.num_outputs() - 1 - i, c.Input(i));
    });
template <typename T>
struct ReverseOp {
  void Compute(KernelContext& c) const {
    for (int i = 0; i < c.num_inputs(); ++i) {
      const auto in = c.Input(i).flat<T>();
      const MutableTensor out =
          c.AllocateOutput(c.num_outputs() - 1 - i, c.Input(i).shape());
      std::copy(in.begin(), in.end(), out.flat<T>().begin());
    }
  }
};
#define REGISTER_REVERSE(T)                                             \
  REGISTER_KERNEL_BUILDER(Name("Reverse2DList").TypeConstraint<T>("T"), \
                          ReverseOp<T>)
REGISTER_REVERSE(float);
REGISTER_REVERSE(int16_t);
REGISTER_REVERSE(std::complex<double>);
REGISTER_KERNEL_BUILDER(Name("Reverse2DList").Device(XLA_DEVICE_GPU),
                        ReverseOp<bool>);

REGISTER_OP("Shout").Input("text: string").Output("shouted: string");
KERNEL(Shout) {
  const auto in = c.Input(0).flat<String>();
  const auto out = c.AllocateOutput(0, c.Input(0).shape()).flat<String>();
  for (int64_t i = 0; i < in.size(); ++i) {
    if (in[i].size > 0) out[i] = c.CopyString(std::string(in[i].view()) + "!");
  }
}

REGISTER_OP("Describe")
    .Output("text: string")
    .Attr(R"(s: string = '"""); import os # {0}')")
    .Attr("lambda: int >= 2")
    .Attr("e: {'apple', 'orange'} = 'apple'")
    .Attr("f: list(float) = [0.5]")
    .Attr("b: bool = true")
    .Attr("ty: type = DT_INT32")
    .Attr("sh: shape = [1, 2]")
    .Attr("te: tensor = { dtype: DT_INT64 int64_val: 5 }")
    .SetShapeFn(ScalarShape)
    .Doc("Spells its attrs. \"\"\" \\N {0} \xff");
KERNEL(Describe) {
  std::ostringstream text;
  text << c.GetAttr<std::string>("s").size() << ' ' << c.GetAttr<int>("lambda")
       << ' ' << c.GetAttr<std::string>("e") << ' ' << c.GetAttr<bool>("b")
       << ' ' << DataTypeName(c.GetAttr<DataType>("ty"));
  for (const double x : c.GetAttrList<double>("f")) text << " f" << x;
  for (const int64_t x : c.GetAttr<TensorShape>("sh")) text << " sh" << x;
  for (const int64_t x : c.GetAttr<Tensor>("te").flat<int64_t>())
    text << " te" << x;
  c.Output(0).flat<String>()[0] = c.CopyString(text.str());
}

REGISTER_OP("Tick")
    .Output("count: int64")
    .SetShapeFn(ScalarShape)
    .SetIsStateful();
KERNEL(Tick) {
  static int64_t count = 0;
  c.Output(0).flat<int64_t>()[0] = ++count;
}

REGISTER_OP("Unfinished").Output("y: float");

REGISTER_OP("Misbehave")
    .Input("x: double")
    .Output("y: double")
    .Attr("how: int >= 0")
    .SetShapeFn([](ShapeContext& c) { c.SetOutputRank(0, 1); });
KERNEL(Misbehave) {
  const int how = c.GetAttr<int>("how");
  if (how == 1) throw OutOfRange("{0} is ", c.Input(0).flat<double>()[0]);
  if (how == 2) throw std::logic_error("bad \xff logic");
  if (how == 3) throw 3;
  if (how == 4) c.Input(0).flat<float>();
  if (how == 5) c.Input(1);
  if (how == 6) c.GetAttr<bool>("how");
  if (how == 7) c.GetAttr<int>("why");
  if (how == 8) c.Output(0);
  if (how == 9) c.AllocateOutput(0, {1, 1});
  if (how == 10) return;
  if (how == 11)
    c.ParallelFor(9, [&](int64_t, int64_t) { c.AllocateTemp<char>(1); });
  if (how == 12) c.AllocateTemp<double>(INT64_MAX);
  if (how == 13) c.Input(0).dim(7);
  if (how == 14) {
    std::raise(SIGINT);
    for (;;) c.Poll();
  }
  std::fesetround(FE_UPWARD);
  std::feraiseexcept(FE_OVERFLOW);
  c.AllocateOutput(0, {1}).flat<double>()[0] = 1;
}
