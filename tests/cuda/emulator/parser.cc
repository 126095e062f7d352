#include <algorithm>
#include <cctype>
#include <cstring>
#include <string_view>

#include "tests/cuda/emulator/ptx.h"

namespace emulator {
namespace {

#define EMULATOR_TEXT(name) #name,
constexpr std::string_view kOpcodes[] = {EMULATOR_OPCODES(EMULATOR_TEXT)};
constexpr std::string_view kModifiers[] = {EMULATOR_MODIFIERS(EMULATOR_TEXT)};

template <size_t kCount>
int Position(const std::string_view (&names)[kCount], std::string_view name) {
  const auto found = std::find(names, names + kCount, name);
  return found == names + kCount ? -1 : found - names;
}

// With no bits if the word names no type.
Type TypeOf(const std::string& word) {
  if (word == "pred") return {'p', 1};
  const bool is_type =
      word.size() > 1 && std::strchr("busf", word[0]) && std::isdigit(word[1]);
  return is_type ? Type{word[0], std::stoi(word.substr(1))} : Type{};
}

class Parser {
 public:
  Parser(const std::string& text, Module& module, AddressSpace& global)
      : next_(text.c_str()), module_(module), global_(global) {}

  void Parse() {
    try {
      for (Advance(); !token_.empty();) TopLevel();
    } catch (const std::exception& error) {
      throw Fault("line " + std::to_string(line_) + ", at '" + token_ +
                  "': " + error.what());
    }
  }

 private:
  struct Variable {
    std::string name;
    int size = 0, alignment = 1, element = 0;
  };

  void Advance() {
    while (std::isspace(*next_) || (next_[0] == '/' && next_[1] == '/')) {
      if (*next_ == '/') next_ += std::strcspn(next_, "\n");
      if (*next_ != '\0') line_ += *next_++ == '\n';
    }
    const char* const start = next_;
    while (*next_ && (std::isalnum(*next_) || std::strchr("._%$", *next_))) {
      ++next_;
    }
    if (next_ == start && *next_ != '\0') ++next_;
    token_.assign(start, next_);
  }

  std::string Take() {
    if (token_.empty()) throw Fault("the text ends");
    std::string taken = token_;
    Advance();
    return taken;
  }

  bool Skip(const char* token) { return token_ == token && (Advance(), true); }

  void Expect(const char* token) {
    if (!Skip(token)) throw Fault(std::string("expected ") + token);
  }

  uint64_t Number() {
    const bool is_negative = Skip("-");
    const std::string text = Take();
    const bool is_float = text.size() > 2 && std::strchr("fFdD", text[1]);
    const uint64_t value = is_float ? std::stoull(text.substr(2), nullptr, 16)
                                    : std::stoull(text, nullptr, 0);
    return is_negative ? -value : value;
  }

  // What follows the name of a state space.
  Variable Declaration() {
    Variable variable;
    while (token_[0] == '.') {
      const std::string word = Take().substr(1);
      if (word == "align") variable.alignment = Number();
      if (const Type type = TypeOf(word); type.bits) {
        variable.size = variable.element = type.bits / 8;
      }
    }
    variable.name = Take();
    if (Skip("[")) {
      variable.size *= Number();
      Expect("]");
    }
    return variable;
  }

  Function::Parameter InFrame(Function& function) {
    const Variable variable = Declaration();
    const int alignment = std::max(variable.alignment, variable.element);
    const int offset =
        function.frame_bytes + (-function.frame_bytes & (alignment - 1));
    function.frame_bytes = offset + variable.size;
    names_[variable.name] = {Operand::kNone, static_cast<uint64_t>(offset),
                             true};
    return {offset, variable.size};
  }

  void Global() {
    const Variable variable = Declaration();
    const uint64_t address = global_.Allocate(variable.size);
    char* data = global_.At(address, variable.size);
    std::memset(data, 0, variable.size);
    if (Skip("=")) {
      const bool is_list = Skip("{");
      do {
        const uint64_t value = Number();
        std::memcpy(data, &value, variable.element);
        data += variable.element;
      } while (Skip(","));
      if (is_list) Expect("}");
    }
    Expect(";");
    globals_[variable.name] = {Operand::kNone, address};
  }

  void Shared() {
    const Variable variable = Declaration();
    const uint64_t number = module_.shared_sizes.size();
    module_.shared_sizes.push_back(variable.size);
    globals_[variable.name] = {
        Operand::kNone,
        (number << AddressSpace::kOffsetBits) + AddressSpace::kStart};
    Expect(";");
  }

  void TopLevel() {
    const std::string word = Take();
    if (word == ".version" || word == ".target" || word == ".address_size") {
      Take();
    } else if (word == ".global") {
      Global();
    } else if (word == ".shared") {
      Shared();
    } else if (word == ".entry" || word == ".func") {
      Definition(word == ".entry");
    } else if (word != ".visible") {
      throw Fault("unknown directive " + word);
    }
  }

  void Parameters(Function& function) {
    while (!Skip(")")) {
      Expect(".param");
      function.parameters.push_back(InFrame(function));
      Skip(",");
    }
  }

  void Definition(bool is_kernel) {
    Function function;
    function.is_kernel = is_kernel;
    names_ = {{"%tid.x", {0}}, {"%ctaid.x", {1}}};
    labels_.clear();
    if ((function.has_result = Skip("("))) Parameters(function);
    const std::string name = Take();
    if (Skip("(")) Parameters(function);
    if (Skip(".maxntid")) function.max_threads = Number();
    if (Skip(";")) return;
    Expect("{");
    for (int depth = 1; depth > 0;) {
      if (token_ == "{" || token_ == "}") {
        depth += Take() == "{" ? 1 : -1;
      } else {
        Statement(function);
      }
    }
    for (Instruction& instruction : function.code) {
      if (instruction.opcode != op_bra) continue;
      instruction.jump = labels_.at(instruction.target);
    }
    function.frame_bytes += -function.frame_bytes & 63;
    module_.functions[name] = std::move(function);
  }

  void Registers(Function& function) {
    Take();
    do {
      const std::string name = Take();
      if (!Skip("<")) {
        names_[name] = {function.registers++};
        continue;
      }
      for (int count = Number(), k = 0; k < count; ++k) {
        names_[name + std::to_string(k)] = {function.registers++};
      }
      Expect(">");
    } while (Skip(","));
  }

  void Statement(Function& function) {
    if (Skip(".shared")) return Shared();
    if (Skip(".reg")) {
      Registers(function);
    } else if (Skip(".local") || Skip(".param")) {
      InFrame(function);
    } else if (Skip(".pragma")) {
      while (token_ != ";") Take();
    } else {
      Instruction instruction;
      instruction.line = line_;
      if (Skip("@")) {
        instruction.is_negated = Skip("!");
        instruction.guard = Value(function).reg;
      }
      const std::string word = Take();
      if (Skip(":")) {
        labels_[word] = function.code.size();
        return;
      }
      Mnemonic(word, instruction);
      Operands(function, instruction);
      function.spins |= instruction.Has(m_cas);
      function.code.push_back(std::move(instruction));
    }
    Expect(";");
  }

  void Mnemonic(const std::string& word, Instruction& instruction) {
    for (size_t start = 0, end; start < word.size(); start = end + 1) {
      end = std::min(word.find('.', start), word.size());
      const std::string part = word.substr(start, end - start);
      const int found =
          start ? Position(kModifiers, part) : Position(kOpcodes, part);
      if (const Type type = TypeOf(part);
          type.bits && type.bits * (type.kind == 'f') != 16) {
        (instruction.type.bits ? instruction.source : instruction.type) = type;
      } else if (found < 0) {
        throw Fault("unknown instruction " + word);
      } else if (start == 0) {
        instruction.opcode = static_cast<Opcode>(found);
      } else {
        instruction.modifiers |= uint64_t{1} << found;
      }
    }
  }

  Operand Value(Function& function) {
    if (std::isdigit(token_[0]) || token_ == "-")
      return {Operand::kNone, Number()};
    if (Skip("_")) return {function.registers++};
    const auto& known = names_.count(token_) ? names_ : globals_;
    if (!known.count(token_)) throw Fault("unknown name");
    Operand operand = known.at(Take());
    if (Skip("+")) operand.number += Number();
    return operand;
  }

  void Operands(Function& function, Instruction& instruction) {
    std::vector<Operand>& operands = instruction.operands;
    const bool names_target =
        instruction.opcode == op_bra || instruction.opcode == op_call;
    for (; token_ != ";"; Skip(",")) {
      if (Skip("[")) {
        operands.push_back(Value(function));
        Expect("]");
      } else if (Skip("{") || Skip("(")) {
        instruction.braces_first = operands.empty();
        for (; !Skip("}") && !Skip(")"); Skip(","), ++instruction.braced) {
          operands.push_back(Value(function));
        }
      } else if (names_target) {
        instruction.target = Take();
      } else {
        operands.push_back(Value(function));
      }
    }
  }

  const char* next_;
  Module& module_;
  AddressSpace& global_;
  std::string token_;
  int line_ = 1;
  std::map<std::string, Operand> globals_, names_;
  std::map<std::string, int> labels_;
};

}  // namespace

Module::Module(const std::string& text, AddressSpace& global) {
  Parser(text, *this, global).Parse();
}

}  // namespace emulator
