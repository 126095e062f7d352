// Routines that draw random numbers, with NumPy's own distribution functions.
//
// The operands of each are the address of a Generator or RandomState (0 for the
// global one), the output, and the parameters, which have the output's shape.
// `data` is the function, one of those that numpy/random/distributions.h
// declares.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <tuple>

#include "python/bindings/held_generators.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/legacy_distributions.h"
#include "xla/runtime/context.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

using xla::Context;
using xla::Operand;
using xla::Status;

// About 100 us of draws (estimate).
constexpr int64_t kDrawsPerPoll = 1 << 14;

template <typename Function>
Function* AsFunction(const void* data) {
  return reinterpret_cast<Function*>(const_cast<void*>(data));
}

// Calls `draw(source, reader)`, which has the operands after the generator.
template <typename Draw>
Status WithSource(Context* context, const int64_t* operands, Draw draw) {
  xla::OperandReader reader(operands);
  PyObject* generator = *reader.Next().At<PyObject*>(0, 0);
  if (generator == nullptr) generator = GlobalRandomState();
  const RandomSource* held =
      static_cast<Interpreter*>(context->host)->generators().Hold(generator);
  if (held == nullptr) return xla::kInterrupted;
  return draw(RandomSource(*held), reader);
}

class KeptFlags {
 public:
  ~KeptFlags() { xla::SetFpFlags(flags_); }

 private:
  const int32_t flags_ = xla::FpFlags();
};

// One line, along the last axis, of an operand of any rank.
template <typename T>
class Line {
 public:
  Line(const Operand& operand, int64_t row)
      : start_(operand.At(row, std::max(operand.rank - 1, 0))),
        step_(operand.rank > 0 ? operand.strides[operand.rank - 1] : 0) {}
  T& operator[](int64_t i) const {
    return *reinterpret_cast<T*>(start_ + i * step_);
  }

 private:
  char* start_;
  int64_t step_;
};

// Sets each element, in C order, to `draw(source, its parameters...)`.
template <typename Result, typename... Parameters, typename Draw>
Status Fill(Context* context, const int64_t* operands, Draw draw) {
  return WithSource(context, operands, [&](auto source, auto& reader) {
    // NumPy's draws report no flag, and only extreme parameters raise one.
    std::optional<KeptFlags> kept;
    if constexpr (sizeof...(Parameters) > 0) kept.emplace();
    const Operand out = reader.Next();
    if (out.rank == 0) {
      const std::tuple<Parameters...> values{
          *reinterpret_cast<Parameters*>(reader.Next().data)...};
      *out.At<Result>(0, 0) =
          std::apply([&](auto... p) { return draw(source, p...); }, values);
      return xla::kOk;
    }
    const int64_t length = out.shape[out.rank - 1];
    const int64_t rows = length > 0 ? out.Count(out.rank - 1) : 0;
    for (int64_t row = 0, unpolled = 0; row < rows; ++row) {
      [[maybe_unused]] xla::OperandReader rest = reader;
      const std::tuple<Line<Parameters>...> lines{
          Line<Parameters>(rest.Next(), row)...};
      const Line<Result> results(out, row);
      for (int64_t i = 0; i < length;) {
        const int64_t end = std::min(length, i + kDrawsPerPoll);
        if ((unpolled += end - i) >= kDrawsPerPoll) {
          if (xla_poll(context) != xla::kOk) return xla::kInterrupted;
          unpolled = 0;
        }
        for (; i < end; ++i) {
          results[i] = std::apply(
              [&](auto&... line) { return draw(source, line[i]...); }, lines);
        }
      }
    }
    return xla::kOk;
  });
}

template <typename Result, typename... Parameters>
Status FillFrom(Context* context, const void* data, const int64_t* operands) {
  const auto function = AsFunction<Result(bitgen_t*, Parameters...)>(data);
  return Fill<Result, Parameters...>(
      context, operands, [function](RandomSource source, Parameters... p) {
        return function(source.bits, p...);
      });
}

template <typename Result, typename... Parameters>
auto FillWith(Result (*draw)(RandomSource, Parameters...)) {
  return [draw](Context* context, const void*, const int64_t* operands) {
    return Fill<Result, Parameters...>(context, operands, draw);
  };
}

// Integers from `offset` to `offset + span`, which are scalars. Narrow ones are
// cut from shared words, so the output has no gaps and is filled by one call.
template <typename T>
Status FillBounded(Context* context, const void* data,
                   const int64_t* operands) {
  return WithSource(context, operands, [&](auto source, auto& reader) {
    const Operand out = reader.Next(), offset = reader.Next(),
                  span = reader.Next();
    const int64_t count = out.Count(out.rank);
    if (count >= kDrawsPerPoll && xla_poll(context) != xla::kOk) {
      return xla::kInterrupted;
    }
    AsFunction<void(bitgen_t*, T, T, npy_intp, bool, T*)>(data)(
        source.bits, *offset.At<T>(0, 0), *span.At<T>(0, 0), count,
        /*use_masked=*/source.spare != nullptr, out.At<T>(0, 0));
    return xla::kOk;
  });
}

}  // namespace

#define NUMFUSE_DRAW(name, ...)                              \
  extern "C" Status name(Context* context, const void* data, \
                         const int64_t* operands) {          \
    return __VA_ARGS__(context, data, operands);             \
  }                                                          \
  XLA_REGISTER_SYMBOL(name)

// Named for the types of the result and the parameters, in NumPy's letters.
NUMFUSE_DRAW(numfuse_draw_f, FillFrom<float>);
NUMFUSE_DRAW(numfuse_draw_d, FillFrom<double>);
NUMFUSE_DRAW(numfuse_draw_dd, FillFrom<double, double>);
NUMFUSE_DRAW(numfuse_draw_ddd, FillFrom<double, double, double>);
NUMFUSE_DRAW(numfuse_draw_dddd, FillFrom<double, double, double, double>);
NUMFUSE_DRAW(numfuse_draw_ld, FillFrom<int64_t, double>);
NUMFUSE_DRAW(numfuse_draw_ll, FillFrom<uint64_t, uint64_t>);
NUMFUSE_DRAW(numfuse_draw_bounded_8, FillBounded<uint8_t>);
NUMFUSE_DRAW(numfuse_draw_bounded_16, FillBounded<uint16_t>);
NUMFUSE_DRAW(numfuse_draw_bounded_32, FillBounded<uint32_t>);
NUMFUSE_DRAW(numfuse_draw_bounded_64, FillBounded<uint64_t>);

// What random_standard_uniform does, with one call less.
extern "C" Status numfuse_draw_fraction(Context* context, const void*,
                                        const int64_t* operands) {
  return Fill<double>(context, operands,
                      [](RandomSource source) { return Fraction(source); });
}
XLA_REGISTER_SYMBOL(numfuse_draw_fraction);

extern "C" Status numfuse_draw_binomial(Context* context, const void* data,
                                        const int64_t* operands) {
  // Room for NumPy's binomial_t, 17 words in which it remembers its set-up for
  // the last parameters. Zeros mean that there is none.
  static thread_local std::array<int64_t, 64> setup{};
  const auto function =
      AsFunction<int64_t(bitgen_t*, double, int64_t, void*)>(data);
  return Fill<int64_t, int64_t, double>(
      context, operands, [&](RandomSource source, int64_t n, double p) {
        return function(source.bits, p, n, setup.data());
      });
}
XLA_REGISTER_SYMBOL(numfuse_draw_binomial);

NUMFUSE_DRAW(numfuse_draw_legacy_normal, FillWith(ScaledNormal));
NUMFUSE_DRAW(numfuse_draw_legacy_standard_normal, FillWith(PolarNormal));
NUMFUSE_DRAW(numfuse_draw_legacy_lognormal, FillWith(Lognormal));
NUMFUSE_DRAW(numfuse_draw_legacy_exponential, FillWith(ScaledExponential));
NUMFUSE_DRAW(numfuse_draw_legacy_standard_gamma, FillWith(StandardGamma));
NUMFUSE_DRAW(numfuse_draw_legacy_gamma, FillWith(Gamma));
NUMFUSE_DRAW(numfuse_draw_legacy_chisquare, FillWith(ChiSquare));
NUMFUSE_DRAW(numfuse_draw_legacy_standard_t, FillWith(StudentT));
NUMFUSE_DRAW(numfuse_draw_legacy_beta, FillWith(Beta));
NUMFUSE_DRAW(numfuse_draw_legacy_binomial, FillWith(SmallBinomial));

}  // namespace numfuse
