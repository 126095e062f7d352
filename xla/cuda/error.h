// How the CUDA runtime fails. c_api.cc turns these exceptions into a status.

#ifndef XLA_CUDA_ERROR_H_
#define XLA_CUDA_ERROR_H_

#include <stdexcept>

namespace xla::cuda {

// Its text is for the user.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

struct OutOfMemory : Error {
  using Error::Error;
};

// The host has asked the call to stop, and knows why.
struct Interrupted {};

}  // namespace xla::cuda

#endif  // XLA_CUDA_ERROR_H_
