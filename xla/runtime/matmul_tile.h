// One thread's work on one tile of a matrix product.

#ifndef XLA_RUNTIME_MATMUL_TILE_H_
#define XLA_RUNTIME_MATMUL_TILE_H_

#include <complex>
#include <cstdint>
#include <type_traits>

#include "xla/runtime/context.h"
#include "xla/runtime/matmul_kernels.h"
#include "xla/runtime/matrix.h"

namespace xla {

// Multiply-adds between polls: about 100 us of work.
inline constexpr double kMatmulWorkPerPoll = 2e6;

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The type in which products of T are added up, and its real part.
template <typename T>
using SumOf = std::conditional_t<std::is_same_v<T, Half>, float, T>;
template <typename T>
using RealOf = decltype(std::real(SumOf<T>()));

// For the effective instruction set.
const MatmulKernels& EigenKernels();
const PanelKernels& EffectivePanelKernels();

// Chosen for a whole product, as its tiles must all add in the same order.
enum class MatmulMethod {
  kLoops,          // For products too small to repay packing.
  kPanels,         // If PanelKernel accepts the transposed product.
  kShallowPanels,  // Likewise, reading a large operand in longer runs.
  kStreams,        // Likewise, for so few rows that that operand is not copied.
  kGemv,           // For an output of one column.
  kGemm,
};

inline bool UsesPanels(MatmulMethod method) {
  return method == MatmulMethod::kPanels ||
         method == MatmulMethod::kShallowPanels ||
         method == MatmulMethod::kStreams;
}

template <typename T>
bool FitsPanels(const Matrix<T>& out) {
  return !std::is_same_v<T, Half> && out.column_stride == 1 &&
         out.columns * sizeof(T) >= kNarrowestPanelBytes;
}

// MultiplyTile by one of the panel methods, for an output that FitsPanels.
template <typename T>
Status MultiplyByPanels(Context* context, const Product<T>& product,
                        MatmulMethod method);

// Sets `tile.out`, for operands with any strides. T is Half, float, double or
// the std::complex of either. Halves are summed as floats and rounded once.
// Polls if the tile is deep and large. Returns kOk, kOutOfMemory or
// kInterrupted.
template <typename T>
Status MultiplyTile(Context* context, MatmulMethod method,
                    const Product<T>& tile);

}  // namespace xla

#endif  // XLA_RUNTIME_MATMUL_TILE_H_
