// The routines (see runtime/routine.h) through which custom ops run, whether
// Python or generated code calls them.

#ifndef XLA_OPS_OP_ROUTINES_H_
#define XLA_OPS_OP_ROUTINES_H_

#include <cstdint>

#include "xla/ops/op_error.h"
#include "xla/runtime/context.h"

namespace xla {

// `data` is a BoundOp. The operands, which may have any strides, are:
//
//   - an int64 or float64 scalar for each late attr;
//   - the inputs, which meet the ShapeRule's requirements;
//   - the outputs, shaped by that rule. In place of one that is left to the
//     kernel comes a *receipt*: an int64 vector that is given the address of a
//     block of the context, the rank and the sizes.
//
// The elements of a string output point to blocks of the context. A kernel's
// floating-point flags are dropped. Its failure gives kFirstCheck.
extern "C" Status xla_custom_op(Context* context, const void* data,
                                const int64_t* operands);

// The same, for an op that RunsOnGpu(). Its inputs and outputs are dense, and
// on the GPU whose context is current. `stream` is not null.
extern "C" Status xla_custom_op_on_gpu(Context* context, const void* data,
                                       const int64_t* operands, void* stream);

// Moves an output from the receipt that is the first operand to the second.
extern "C" Status xla_custom_op_collect(Context* context, const void* data,
                                        const int64_t* operands);

// Why xla_custom_op last gave kFirstCheck on this thread. It names the op.
const OpError& LastOpFailure();

}  // namespace xla

#endif  // XLA_OPS_OP_ROUTINES_H_
