#include "xla/ops/op_routines.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "xla/ops/bound_op.h"
#include "xla/ops/op_context.h"
#include "xla/runtime/allocating.h"
#include "xla/runtime/block.h"
#include "xla/runtime/dense_copy.h"
#include "xla/runtime/fp_scope.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// Elements in an op's operands from which it lets go of the GIL before it runs:
// some microseconds of the simplest work (estimate).
constexpr int64_t kElementsToPoll = 1 << 14;

// The words of a receipt.
constexpr int kAddress = 0, kRank = 1, kSizes = 2;

thread_local OpError last_failure("");

struct Interrupted {};

int64_t& Word(const Operand& vector, int index) {
  return *vector.At<int64_t>(index, 1);
}

// One run of a kernel.
class KernelCall : public OpCall {
 public:
  KernelCall(Context* context, Context* scratch, const BoundOp& bound,
             const Kernel& kernel, OperandReader reader, void* stream)
      : OpCall(bound.op(), kernel.attrs()),
        context_(context),
        scratch_(scratch),
        bound_(bound),
        input_count_(bound.input_types().size()),
        output_count_(bound.output_types().size()),
        inputs_(
            AllocateOrThrow<XLA_Tensor>(scratch, input_count_ + output_count_)),
        outputs_(inputs_ + input_count_),
        first_output_(ReadOperands(reader)),
        handle_{this,
                {Functions(), inputs_, outputs_, input_count_, output_count_,
                 NumThreads(), AllocateOutput, AllocateTemp, ParallelFor, Poll,
                 stream}} {}

  void Run(const Kernel& kernel) {
    if (elements_ < kElementsToPoll || Poll(&handle_.raw)) {
      kernel.Compute(&handle_.raw);
    }
    if (is_interrupted_) throw Interrupted();
    ThrowIfFailed();
    OperandReader reader = first_output_;
    for (int i = 0; i < output_count_; ++i) Deliver(i, reader.Next());
  }

 private:
  bool IsLeftToKernel(int output) const {
    return bound_.shapes().outputs[output].is_left_to_kernel();
  }

  // The operand itself if it is dense, and else memory of its size.
  XLA_Tensor Stage(const Operand& operand, XLA_DataType dtype) {
    const int64_t size = DataTypeSize(dtype),
                  count = operand.Count(operand.rank);
    elements_ += count;
    char* data = IsDense(operand, size)
                     ? operand.data
                     : AllocateOrThrow<char>(scratch_, count * size);
    return {data, operand.shape, operand.rank, dtype};
  }

  // Gives a reader that stands at the first output.
  OperandReader ReadOperands(OperandReader reader) {
    for (int i = 0; i < input_count_; ++i) {
      const Operand input = reader.Next();
      inputs_[i] = Stage(input, bound_.input_types()[i]);
      if (inputs_[i].data != input.data) {
        CopyToDense(input, DataTypeSize(inputs_[i].dtype), inputs_[i].data);
      }
    }
    const OperandReader first_output = reader;
    for (int i = 0; i < output_count_; ++i) {
      const Operand output = reader.Next();
      const XLA_DataType dtype = bound_.output_types()[i];
      outputs_[i] = IsLeftToKernel(i) ? XLA_Tensor{nullptr, nullptr, -1, dtype}
                                      : Stage(output, dtype);
      if (dtype == XLA_STRING) PrepareStrings(outputs_[i]);
    }
    return first_output;
  }

  // Strings that the kernel does not write are empty. The rest lie in its
  // temporaries, which must therefore last.
  void PrepareStrings(const XLA_Tensor& output) {
    temporaries_ = context_;
    if (output.rank < 0) return;
    std::memset(
        output.data, 0,
        ByteCount(XLA_STRING, {output.shape, output.shape + output.rank}));
  }

  void Deliver(int index, const Operand& operand) const {
    const XLA_Tensor& output = outputs_[index];
    if (output.rank < 0) {
      throw OpError(
          "the kernel did not allocate output " + std::to_string(index),
          XLA_INTERNAL);
    }
    if (IsLeftToKernel(index)) {
      Word(operand, kAddress) = reinterpret_cast<int64_t>(output.data);
      Word(operand, kRank) = output.rank;
      for (int axis = 0; axis < output.rank; ++axis) {
        Word(operand, kSizes + axis) = output.shape[axis];
      }
    } else if (output.data != operand.data) {
      CopyFromDense(output.data, DataTypeSize(output.dtype), operand);
    }
  }

  void SetShape(int index, const std::vector<int64_t>& shape) {
    const auto fault = [&](const std::string& problem) {
      return OpError("the kernel allocates output " + std::to_string(index) +
                         " with the shape " + ShapeText(shape) + ", " + problem,
                     XLA_INTERNAL);
    };
    if (index < 0 || index >= output_count_) throw fault("but there is none");
    XLA_Tensor& output = outputs_[index];
    if (output.rank >= 0) {
      const std::vector<int64_t> known(output.shape,
                                       output.shape + output.rank);
      if (shape != known) throw fault("but its shape is " + ShapeText(known));
      return;
    }
    const int rank = shape.size(),
              promised = bound_.shapes().outputs[index].rank;
    if (promised >= 0 && rank != promised) {
      throw fault("but its rank is " + std::to_string(promised));
    }
    const int64_t bytes = ByteCount(output.dtype, shape);
    if (bytes < 0 || rank > XLA_MAX_RANK)
      throw fault("which no array can have");
    int64_t* sizes = AllocateOrThrow<int64_t>(scratch_, rank);
    std::copy(shape.begin(), shape.end(), sizes);
    output = {AllocateOrThrow<char>(context_, bytes), sizes, rank,
              output.dtype};
    if (output.dtype == XLA_STRING) PrepareStrings(output);
  }

  static bool AllocateOutput(XLA_KernelContext* raw, int32_t index,
                             int32_t rank, const int64_t* shape) {
    KernelCall& call = From<KernelCall>(raw);
    return call.Serve([&] {
      if (rank < 0) throw OpError("an output's rank is negative", XLA_INTERNAL);
      call.SetShape(index, {shape, shape + rank});
    });
  }

  static void* AllocateTemp(XLA_KernelContext* raw, int64_t bytes) {
    KernelCall& call = From<KernelCall>(raw);
    void* data = nullptr;
    call.Serve([&] { data = AllocateOrThrow<char>(call.temporaries_, bytes); });
    return data;
  }

  static bool ParallelFor(XLA_KernelContext* raw, int64_t count,
                          XLA_LoopBody body, void* closure) {
    if (count <= 0) return true;
    KernelCall& call = From<KernelCall>(raw);
    const Status status =
        xla::ParallelFor(call.context_, count,
                         [&](Context* context, int64_t begin, int64_t end) {
                           if (xla_poll(context) != kOk) return kInterrupted;
                           const FpScope keeps_arithmetic;
                           return body(closure, begin, end) ? kOk : kFirstCheck;
                         });
    call.is_interrupted_ |= status == kInterrupted;
    return status == kOk;
  }

  static bool Poll(XLA_KernelContext* raw) {
    KernelCall& call = From<KernelCall>(raw);
    call.is_interrupted_ |= xla_poll(call.context_) != kOk;
    return !call.is_interrupted_;
  }

  Context* const context_;
  Context* const scratch_;  // Its blocks are freed when the routine returns.
  Context* temporaries_ = scratch_;
  const BoundOp& bound_;
  const int32_t input_count_, output_count_;
  XLA_Tensor* const inputs_;
  XLA_Tensor* const outputs_;
  int64_t elements_ = 0;
  bool is_interrupted_ = false;
  const OperandReader first_output_;
  Handle<XLA_KernelContext> handle_;
};

void Run(Context* context, const BoundOp& bound, OperandReader reader,
         void* stream) {
  Context scratch;
  const int late_count = bound.late_count();
  int64_t* const late_values =
      late_count > 0 ? AllocateOrThrow<int64_t>(&scratch, late_count) : nullptr;
  for (int i = 0; i < late_count; ++i) {
    std::memcpy(late_values + i, reader.Next().data, sizeof(int64_t));
  }
  const std::shared_ptr<const Kernel> kernel =
      bound.KernelFor(late_values, stream ? XLA_DEVICE_GPU : XLA_DEVICE_CPU);
  KernelCall(context, &scratch, bound, *kernel, reader, stream).Run(*kernel);
}

// On the CPU if `stream` is null.
Status RunOp(Context* context, const void* data, const int64_t* operands,
             void* stream) {
  const BoundOp& bound = *static_cast<const BoundOp*>(data);
  const FpScope keeps_arithmetic;
  try {
    Concerning(bound.op().name,
               [&] { Run(context, bound, OperandReader(operands), stream); });
    return kOk;
  } catch (const OpError& error) {
    last_failure = error;
    return kFirstCheck;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

}  // namespace

Status xla_custom_op(Context* context, const void* data,
                     const int64_t* operands) {
  return RunOp(context, data, operands, nullptr);
}
XLA_REGISTER_SYMBOL(xla_custom_op);

Status xla_custom_op_on_gpu(Context* context, const void* data,
                            const int64_t* operands, void* stream) {
  return RunOp(context, data, operands, stream);
}
XLA_REGISTER_SYMBOL(xla_custom_op_on_gpu);

Status xla_custom_op_collect(Context* context, const void*,
                             const int64_t* operands) {
  OperandReader reader(operands);
  void* const block = reinterpret_cast<void*>(Word(reader.Next(), kAddress));
  const Operand output = reader.Next();
  if (const int64_t count = output.Count(output.rank)) {
    CopyFromDense(block, BlockHeader::Of(block)->bytes / count, output);
  }
  xla_free(context, block);
  return kOk;
}
XLA_REGISTER_SYMBOL(xla_custom_op_collect);

const OpError& LastOpFailure() { return last_failure; }

}  // namespace xla
