// PTX as data, and an interpreter for it, after NVIDIA's "Parallel Thread
// Execution ISA". It knows what LLVM and libdevice emit, and refuses the rest.

#ifndef TESTS_CUDA_EMULATOR_PTX_H_
#define TESTS_CUDA_EMULATOR_PTX_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/cuda/emulator/memory.h"

namespace emulator {

// The tags of the generic addresses of these spaces.
inline constexpr uint64_t kSharedTag = 8, kLocalTag = 9;

// clang-format off
#define EMULATOR_OPCODES(X) \
  X(abs) X(add) X(addc) X(and) X(atom) X(bar) X(bfe) X(bfi) X(bra) X(brev) \
  X(call) X(clz) X(copysign) X(cos) X(cvt) X(cvta) X(div) X(ex2) X(exit) \
  X(fma) X(ld) X(lg2) X(mad) X(madc) X(max) X(min) X(mov) X(mul) X(neg) \
  X(not) X(or) X(popc) X(prmt) X(rcp) X(rem) X(ret) X(rsqrt) X(selp) X(setp) \
  X(shf) X(shfl) X(shl) X(shr) X(sin) X(sqrt) X(st) X(sub) X(subc) X(trap) \
  X(xor)

#define EMULATOR_MODIFIERS(X) \
  X(add) X(and) X(approx) X(cas) X(cc) X(clamp) X(down) X(eq) X(equ) X(ftz) \
  X(ge) X(geu) X(global) X(gt) X(gtu) X(hi) X(l) X(le) X(leu) X(lo) X(local) \
  X(lt) X(ltu) X(max) X(min) X(nan) X(nc) X(ne) X(neu) X(num) X(or) X(param) \
  X(r) X(relaxed) X(rm) X(rmi) X(rn) X(rni) X(rp) X(rpi) X(rz) X(rzi) X(sat) \
  X(shared) X(sync) X(sys) X(to) X(uni) X(v2) X(v4) X(volatile) X(wide) \
  X(wrap) X(xor)
// clang-format on

enum Opcode {
#define EMULATOR_NAME(name) op_##name,
  EMULATOR_OPCODES(EMULATOR_NAME)
#undef EMULATOR_NAME
};

enum Modifier {
#define EMULATOR_NAME(name) m_##name,
  EMULATOR_MODIFIERS(EMULATOR_NAME)
#undef EMULATOR_NAME
};

struct Type {
  char kind = 'b';  // Or 'u', 's', 'f' or 'p'.
  int bits = 0;
};

// Its value is that of a register, if it has one, plus a number.
struct Operand {
  static constexpr int kNone = -1;

  int reg = kNone;
  uint64_t number = 0;
  bool is_in_frame = false;  // Whether the start of the frame is added too.
};

struct Instruction {
  bool Has(Modifier modifier) const { return modifiers >> modifier & 1; }

  Opcode opcode;
  uint64_t modifiers = 0;
  Type type, source;  // Only `cvt` has both.
  int guard = Operand::kNone;
  bool is_negated = false;
  std::vector<Operand> operands;  // Those in braces are listed like the others.
  int braced = 0;                 // How many those are.
  bool braces_first = false;
  std::string target;  // A label or a function.
  int jump = 0;
  int line = 0;
};

struct Function {
  // Every function's first registers are %tid.x and %ctaid.x.
  static constexpr int kSpecialRegisters = 2;

  struct Parameter {
    int offset, size;  // In the frame, as are `.local` variables.
  };

  std::vector<Parameter> parameters;  // A result comes first.
  bool has_result = false, is_kernel = false, spins = false;
  int registers = kSpecialRegisters, frame_bytes = 0, max_threads = 1024;
  std::vector<Instruction> code;
};

struct Module {
  // Throws a Fault, which names the line, unless it knows all of the text.
  Module(const std::string& text, AddressSpace& global);

  std::map<std::string, Function> functions;
  std::vector<size_t> shared_sizes;
};

// Runs the blocks last first, and each thread for as long as it can go on.
void Run(const Module& module, const Function& kernel, AddressSpace& global,
         unsigned blocks, unsigned threads, const std::vector<char>& frame);

// What an instruction that touches only registers gives.
uint64_t Compute(const Instruction& instruction, uint64_t a, uint64_t b,
                 uint64_t c, uint64_t d, bool& carry);

// The value of the low bits, in a type.
inline uint64_t Extended(uint64_t bits, Type type) {
  const int unused = 64 - type.bits;
  return type.kind == 's' ? static_cast<int64_t>(bits << unused) >> unused
                          : bits << unused >> unused;
}

}  // namespace emulator

#endif  // TESTS_CUDA_EMULATOR_PTX_H_
