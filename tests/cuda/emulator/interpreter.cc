#include <algorithm>
#include <cstring>

#include "tests/cuda/emulator/ptx.h"

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr uint64_t kTagMask = uint64_t{0xff} << AddressSpace::kTagShift;
constexpr uint64_t kUnset = 0xdeadbeefdeadbeef;

Moment now;

struct Frame {
  const Function* function;
  size_t next = 0;
  int first_register = 0, first_byte = 0;
};

struct Thread {
  const Instruction* waiting = nullptr;  // At a barrier or a shuffle.
  std::vector<Frame> frames;             // None once it has ended.
  std::vector<uint64_t> registers;
  std::vector<char> local;
  bool carry = false;
};

class Grid {
 public:
  Grid(const Module& module, const Function& kernel, AddressSpace& global,
       unsigned threads)
      : module_(module), kernel_(kernel), global_(global), threads_(threads) {
    for (Thread& thread : threads_)
      thread.registers.assign(kernel.registers, kUnset);
  }

  void RunBlock(unsigned block, const std::vector<char>& parameters) {
    now.block_phase = ++now.phase;
    shared_ = AddressSpace(0);
    for (const size_t size : module_.shared_sizes) shared_.Allocate(size);
    for (unsigned k = 0; k < threads_.size(); ++k) {
      Thread& thread = threads_[k];
      thread.frames.assign(1, {&kernel_});
      thread.local = parameters;
      thread.registers[0] = k;
      thread.registers[1] = block;
    }
    for (;; ++now.phase) {
      for (unsigned first = 0; first < threads_.size(); first += kWarp) {
        RunWarp(first, std::min<size_t>(first + kWarp, threads_.size()));
      }
      for (const Thread& thread : threads_) {
        if (thread.waiting != threads_[0].waiting) {
          throw Fault("the threads of a block do not meet at one barrier");
        }
      }
      if (threads_[0].waiting == nullptr) return;
    }
  }

 private:
  void RunWarp(unsigned first, unsigned end) {
    while (true) {
      bool shuffles = false;
      for (unsigned k = end; k-- > first;) {
        now.thread = k;
        Resume(threads_[k]);
        shuffles |=
            threads_[k].waiting && threads_[k].waiting->opcode == op_shfl;
      }
      if (!shuffles) return;
      Shuffle(&threads_[first], end - first);
    }
  }

  // Only `shfl.sync.down` over a whole warp.
  void Shuffle(Thread* warp, unsigned lanes) {
    const Instruction* const in = warp->waiting;
    uint64_t given[kWarp];
    for (unsigned k = 0; k < kWarp; ++k) {
      if (k >= lanes || warp[k].waiting != in) {
        throw Fault("the threads of a warp do not meet at one shuffle");
      }
    }
    for (unsigned k = 0; k < kWarp; ++k)
      given[k] = Read(warp[k], in->operands[1]);
    if (!in->Has(m_down) || Read(*warp, in->operands[3]) != kWarp - 1 ||
        static_cast<int32_t>(Read(*warp, in->operands[4])) != -1) {
      throw Fault("an unknown kind of shuffle");
    }
    for (unsigned k = 0; k < kWarp; ++k) {
      const unsigned from = k + Read(warp[k], in->operands[2]);
      Target(warp[k], in->operands[0]) = given[from < kWarp ? from : k];
    }
  }

  static uint64_t& Target(Thread& thread, const Operand& operand) {
    return thread.registers[thread.frames.back().first_register + operand.reg];
  }

  static uint64_t Read(Thread& thread, const Operand& operand) {
    if (operand.reg != Operand::kNone)
      return Target(thread, operand) + operand.number;
    return operand.number +
           (operand.is_in_frame ? thread.frames.back().first_byte : 0);
  }

  static uint64_t TagOf(const Instruction& in) {
    const bool is_local = in.Has(m_local) || in.Has(m_param);
    const uint64_t tag = in.Has(m_shared) ? kSharedTag
                         : is_local       ? kLocalTag
                                          : 0;
    return tag << AddressSpace::kTagShift;
  }

  char* Memory(Thread& thread, const Instruction& in, const Operand& where,
               int size, Use use, const void* written = nullptr) {
    const uint64_t address = Read(thread, where) + TagOf(in);
    const uint64_t tag = address >> AddressSpace::kTagShift,
                   rest = address & ~kTagMask;
    if (in.Has(m_global) || (tag != kLocalTag && tag != kSharedTag)) {
      return global_.Find(address).Touch(AddressSpace::Offset(address), size,
                                         use, now, written);
    }
    if (tag == kSharedTag) {
      return shared_.Find(rest).Touch(AddressSpace::Offset(rest), size, use,
                                      now, written);
    }
    if (rest + size > thread.local.size() || rest % size != 0) {
      throw Fault("bad access to local memory");
    }
    return thread.local.data() + rest;
  }

  void Transfer(Thread& thread, const Instruction& in) {
    const int size = in.type.bits / 8, count = in.operands.size() - 1;
    char values[32];
    if (in.opcode == op_st) {
      for (int k = 0; k < count; ++k) {
        const uint64_t value = Read(thread, in.operands[k + 1]);
        std::memcpy(values + k * size, &value, size);
      }
      char* const to =
          Memory(thread, in, in.operands[0], count * size, Use::kWrite, values);
      std::memcpy(to, values, count * size);
      return;
    }
    const Use use = in.Has(m_nc) ? Use::kReadOnly : Use::kRead;
    const char* const from =
        Memory(thread, in, in.operands[count], count * size, use);
    for (int k = 0; k < count; ++k) {
      uint64_t value = 0;
      std::memcpy(&value, from + k * size, size);
      Target(thread, in.operands[k]) = Extended(value, in.type);
    }
  }

  void Atomic(Thread& thread, const Instruction& in) {
    const int size = in.type.bits / 8;
    char* const data = Memory(thread, in, in.operands[1], size, Use::kAtomic);
    uint64_t old = 0,
             value = Extended(Read(thread, in.operands[2]), {'u', 8 * size});
    std::memcpy(&old, data, size);
    if (in.Has(m_cas)) {
      value = old == value ? Read(thread, in.operands[3]) : old;
    } else {
      Instruction step;
      step.type = in.type;
      step.opcode = in.Has(m_add)   ? op_add
                    : in.Has(m_min) ? op_min
                    : in.Has(m_max) ? op_max
                    : in.Has(m_and) ? op_and
                    : in.Has(m_or)  ? op_or
                                    : op_xor;
      value = Compute(step, old, value, 0, 0, thread.carry);
    }
    std::memcpy(data, &value, size);
    Target(thread, in.operands[0]) = old;
  }

  // With braces, it joins parts or takes a value apart.
  static void Move(Thread& thread, const Instruction& in) {
    const Type part{'u', in.type.bits / std::max(in.braced, 1)};
    if (in.braces_first) {
      const uint64_t whole = Read(thread, in.operands.back());
      for (int k = 0; k < in.braced; ++k) {
        Target(thread, in.operands[k]) = Extended(whole >> k * part.bits, part);
      }
      return;
    }
    uint64_t whole = 0;
    for (size_t k = 1; k < in.operands.size(); ++k) {
      whole |= Extended(Read(thread, in.operands[k]), part)
               << (k - 1) * part.bits;
    }
    Target(thread, in.operands[0]) = whole;
  }

  void Call(Thread& thread, const Instruction& in) {
    const Function& callee = module_.functions.at(in.target);
    const Frame caller = thread.frames.back();
    const Frame frame{&callee, 0,
                      caller.first_register + caller.function->registers,
                      caller.first_byte + caller.function->frame_bytes};
    thread.registers.resize(frame.first_register + callee.registers, kUnset);
    thread.local.resize(frame.first_byte + callee.frame_bytes);
    for (size_t k = callee.has_result; k < callee.parameters.size(); ++k) {
      std::memcpy(&thread.local[frame.first_byte + callee.parameters[k].offset],
                  &thread.local[Read(thread, in.operands[k])],
                  callee.parameters[k].size);
    }
    thread.frames.push_back(frame);
  }

  static void Return(Thread& thread) {
    const Frame frame = thread.frames.back();
    thread.frames.pop_back();
    if (!frame.function->has_result) return;
    const Frame& caller = thread.frames.back();
    const Instruction& call = caller.function->code[caller.next - 1];
    const Function::Parameter result = frame.function->parameters[0];
    std::memcpy(&thread.local[Read(thread, call.operands[0])],
                &thread.local[frame.first_byte + result.offset], result.size);
  }

  void Resume(Thread& thread) {
    thread.waiting = nullptr;
    while (!thread.frames.empty() && thread.waiting == nullptr) {
      Frame& frame = thread.frames.back();
      const Instruction& in = frame.function->code.at(frame.next++);
      if (in.guard != Operand::kNone &&
          (Target(thread, {in.guard}) & 1) == in.is_negated) {
        continue;
      }
      try {
        Execute(thread, in);
      } catch (const Fault& fault) {
        throw Fault(fault.what() + (", in line " + std::to_string(in.line)));
      }
    }
  }

  void Execute(Thread& thread, const Instruction& in) {
    uint64_t values[4] = {};
    switch (in.opcode) {
      case op_bra:
        thread.frames.back().next = in.jump;
        return;
      case op_call:
        return Call(thread, in);
      case op_ret:
        return Return(thread);
      case op_exit:
        return thread.frames.clear();
      case op_trap:
        throw Fault("trap");
      case op_bar:
      case op_shfl:
        thread.waiting = &in;
        return;
      case op_ld:
      case op_st:
        return Transfer(thread, in);
      case op_atom:
        return Atomic(thread, in);
      case op_mov:
        return Move(thread, in);
      case op_cvta:
        Target(thread, in.operands[0]) =
            Read(thread, in.operands[1]) +
            (in.Has(m_to) ? -TagOf(in) : TagOf(in));
        return;
      default:
        for (size_t k = 1; k < in.operands.size(); ++k) {
          values[k - 1] = Read(thread, in.operands[k]);
        }
        Target(thread, in.operands[0]) = Compute(
            in, values[0], values[1], values[2], values[3], thread.carry);
    }
  }

  const Module& module_;
  const Function& kernel_;
  AddressSpace& global_;
  AddressSpace shared_{0};
  std::vector<Thread> threads_;
};

}  // namespace

void Run(const Module& module, const Function& kernel, AddressSpace& global,
         unsigned blocks, unsigned threads, const std::vector<char>& frame) {
  now.launch_phase = ++now.phase;
  now.spins = kernel.spins;
  Grid grid(module, kernel, global, threads);
  for (unsigned block = blocks; block-- > 0;) grid.RunBlock(block, frame);
}

}  // namespace emulator
