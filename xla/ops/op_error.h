// Why a library did not load, or an op did not run.

#ifndef XLA_OPS_OP_ERROR_H_
#define XLA_OPS_OP_ERROR_H_

#include <cstdint>
#include <stdexcept>
#include <string>

#include "xla/c/code.h"

namespace xla {

// Beside the XLA_Codes: an invalid argument whose dtype is what is wrong.
inline constexpr int32_t kWrongType = 100;

class OpError : public std::runtime_error {
 public:
  explicit OpError(const std::string& message,
                   int32_t code = XLA_INVALID_ARGUMENT)
      : std::runtime_error(message), code_(code) {}

  int32_t code() const { return code_; }

 private:
  int32_t code_;
};

// Runs `work`, and puts `subject` in front of the message of its OpError.
template <typename Work>
auto Concerning(const std::string& subject, Work work) {
  try {
    return work();
  } catch (const OpError& error) {
    throw OpError(subject + ": " + error.what(), error.code());
  }
}

}  // namespace xla

#endif  // XLA_OPS_OP_ERROR_H_
