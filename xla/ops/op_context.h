// numfuse's side of the contexts in api/abi.h.

#ifndef XLA_OPS_OP_CONTEXT_H_
#define XLA_OPS_OP_CONTEXT_H_

#include <cstdint>
#include <new>
#include <optional>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/attr.h"
#include "xla/ops/op_error.h"
#include "xla/ops/op_library.h"

namespace xla {

// A value for each of an op's attrs. A *late* attr has none until the kernel is
// about to run.
using AttrValues = std::vector<std::optional<AttrValue>>;

// The value of an attr that is not late.
const AttrValue& KnownValue(const OpDef& op, const AttrValues& values,
                            int attr);

// One call into a library: answers its questions and keeps its first failure.
class OpCall {
 public:
  OpCall(const OpDef& op, const AttrValues& values)
      : op_(op), values_(values) {}

  // Runs what a library has asked for. An exception cannot pass through the
  // library, so it becomes the failure and a result of false.
  template <typename Work>
  bool Serve(Work work) noexcept {
    try {
      work();
      return true;
    } catch (const OpError& error) {
      if (!failure_) failure_ = error;
    } catch (const std::bad_alloc&) {
      is_out_of_memory_ = true;
    }
    return false;
  }

  void ThrowIfFailed() const {
    if (is_out_of_memory_) throw std::bad_alloc();
    if (failure_) throw *failure_;
  }

 protected:
  // A C context, whose first member is an XLA_OpContext, and the way back from
  // it to the call.
  template <typename Raw>
  struct Handle {
    OpCall* call;
    Raw raw;
  };

  template <typename Call, typename Raw>
  static Call& From(Raw* raw) {
    // `raw` holds pointers, so there is no padding before it.
    return *static_cast<Call*>(reinterpret_cast<OpCall**>(raw)[-1]);
  }

  static XLA_OpContext Functions() { return {Fail, Attr}; }

 private:
  static void Fail(XLA_OpContext* raw, int32_t code, const char* message);
  static int64_t Attr(XLA_OpContext* raw, const char* name, int32_t kind,
                      bool is_list, int64_t index, XLA_AttrItem* item);

  const OpDef& op_;
  const AttrValues& values_;
  std::optional<OpError> failure_;
  bool is_out_of_memory_ = false;
};

}  // namespace xla

#endif  // XLA_OPS_OP_CONTEXT_H_
