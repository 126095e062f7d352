// Loads a library of custom ops, and checks what it declares.

#ifndef XLA_OPS_OP_LIBRARY_H_
#define XLA_OPS_OP_LIBRARY_H_

#include <string>
#include <string_view>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/attr.h"

namespace xla {

struct OpDef {
  // The position of an attr, or -1.
  int FindAttr(std::string_view attr) const;

  std::string name;
  std::vector<ArgDef> inputs, outputs;
  std::vector<AttrDef> attrs;
  std::vector<const XLA_KernelDef*> kernels;
  const XLA_OpDef* raw;
};

// "ZeroOut(to_zero: T) -> (zeroed: T)", and a line for each attr.
std::string Summary(const OpDef& op);

// Throws an OpError for another version of the ABI, and one that names the op
// for a fault in a declaration. The result points into `library`.
std::vector<OpDef> ReadOps(const XLA_OpLibrary& library);

// The ops of a shared library, which live for ever. A file that is loaded
// already gives the same object. Throws an OpError that names the path.
const std::vector<OpDef>& LoadOpLibrary(const std::string& path);

}  // namespace xla

#endif  // XLA_OPS_OP_LIBRARY_H_
