/* The kinds of failure, shared by the C API and by custom ops. The numbers are
 * TensorFlow's. */

#ifndef XLA_C_CODE_H_
#define XLA_C_CODE_H_

typedef enum XLA_Code {
  XLA_OK = 0,
  XLA_CANCELLED = 1,
  XLA_UNKNOWN = 2,
  XLA_INVALID_ARGUMENT = 3,
  XLA_NOT_FOUND = 5,
  XLA_RESOURCE_EXHAUSTED = 8,
  XLA_FAILED_PRECONDITION = 9,
  XLA_OUT_OF_RANGE = 11,
  XLA_UNIMPLEMENTED = 12,
  XLA_INTERNAL = 13
} XLA_Code;

#endif /* XLA_C_CODE_H_ */
