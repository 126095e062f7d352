// How a shape function, a kernel or its constructor fails.
//
//   OP_REQUIRES(index >= 0, InvalidArgument("need index >= 0, got ", index));
//
// The Python exception names the op, and its type follows from the code.

#ifndef XLA_OPS_API_STATUS_H_
#define XLA_OPS_API_STATUS_H_

#include <exception>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

#include "xla/ops/api/abi.h"

// Throws `status` unless the condition holds. Only then is `status` evaluated.
#define OP_REQUIRES(condition, status) \
  do {                                 \
    if (!(condition)) throw(status);   \
  } while (false)

namespace xla::op {

// A failure. The message is the parts, written one after another.
class Status : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Status(XLA_Code code, const Parts&... parts)
      : std::runtime_error(Join(parts...)), code_(code) {}

  XLA_Code code() const { return code_; }

 private:
  template <typename... Parts>
  static std::string Join(const Parts&... parts) {
    std::ostringstream text;
    ((text << parts), ...);
    return text.str();
  }

  XLA_Code code_;
};

// ValueError.
template <typename... Parts>
Status InvalidArgument(const Parts&... parts) {
  return Status(XLA_INVALID_ARGUMENT, parts...);
}

// IndexError.
template <typename... Parts>
Status OutOfRange(const Parts&... parts) {
  return Status(XLA_OUT_OF_RANGE, parts...);
}

// NotImplementedError.
template <typename... Parts>
Status Unimplemented(const Parts&... parts) {
  return Status(XLA_UNIMPLEMENTED, parts...);
}

// RuntimeError.
template <typename... Parts>
Status Internal(const Parts&... parts) {
  return Status(XLA_INTERNAL, parts...);
}

namespace internal {

// Leaves the op after a function of numfuse's has failed, and so said why.
inline void Succeeded(bool succeeded) {
  OP_REQUIRES(succeeded, Status(XLA_CANCELLED, "the call was stopped"));
}

// Runs an author's code, whose exceptions must not cross the C interface.
template <typename Work>
void Guarded(XLA_OpContext* context, Work work) noexcept {
  try {
    work();
  } catch (const Status& status) {
    context->fail(context, status.code(), status.what());
  } catch (const std::bad_alloc&) {
    context->fail(context, XLA_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    context->fail(context, XLA_UNKNOWN, error.what());
  } catch (...) {
    context->fail(context, XLA_UNKNOWN, "threw what is not a std::exception");
  }
}

}  // namespace internal
}  // namespace xla::op

#endif  // XLA_OPS_API_STATUS_H_
