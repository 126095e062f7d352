#include "xla/ops/op_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "xla/ops/op_error.h"
#include "xla/ops/spec_parser.h"
#include "xla/runtime/fp_scope.h"

namespace xla {
namespace {

template <typename Parse>
auto ParseAll(const XLA_Specs& specs, Parse parse) {
  std::vector<decltype(parse(""))> parsed;
  for (size_t i = 0; i < specs.count; ++i)
    parsed.push_back(parse(specs.items[i]));
  return parsed;
}

void RequireAttr(const OpDef& op, const std::string& name, XLA_AttrKind kind,
                 const std::string& user) {
  const int found = op.FindAttr(name);
  if (found < 0 || op.attrs[found].kind != kind || op.attrs[found].is_list) {
    throw OpError(user + " needs an attr '" + name + ": " + KindName(kind) +
                  "'");
  }
}

void CheckName(const std::string& name) {
  constexpr std::string_view kCapitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string allowed =
      std::string(kCapitals) + "abcdefghijklmnopqrstuvwxyz0123456789";
  if (name.find_first_of(kCapitals) != 0 ||
      name.find_first_not_of(allowed) != std::string::npos) {
    throw OpError("an op's name must be letters and digits in CamelCase");
  }
}

OpDef ReadOp(const XLA_OpDef& raw) {
  CheckName(raw.name);
  const OpDef op{raw.name,
                 ParseAll(raw.inputs, ParseArgSpec),
                 ParseAll(raw.outputs, ParseArgSpec),
                 ParseAll(raw.attrs, ParseAttrSpec),
                 {},
                 &raw};
  std::set<std::string> names;
  const auto claim = [&](const std::string& name) {
    if (!names.insert(name).second) {
      throw OpError("the name '" + name + "' is used twice");
    }
  };
  for (const AttrDef& attr : op.attrs) claim(attr.name);
  for (const auto* args : {&op.inputs, &op.outputs}) {
    for (const ArgDef& arg : *args) {
      claim(arg.name);
      const std::string user = "'" + SpecText(arg) + "'";
      if (!arg.type_attr.empty())
        RequireAttr(op, arg.type_attr, XLA_ATTR_TYPE, user);
      if (!arg.count_attr.empty())
        RequireAttr(op, arg.count_attr, XLA_ATTR_INT, user);
    }
  }
  return op;
}

// Whether some call could run on either.
bool Overlap(const XLA_KernelDef& a, const XLA_KernelDef& b) {
  for (size_t i = 0; i < a.constraint_count; ++i) {
    for (size_t j = 0; j < b.constraint_count; ++j) {
      const XLA_TypeConstraint &x = a.constraints[i], &y = b.constraints[j];
      if (std::string_view(x.attr) == y.attr && x.dtype != y.dtype)
        return false;
    }
  }
  return a.device == b.device;
}

void AddKernel(OpDef& op, const XLA_KernelDef& kernel) {
  if (kernel.compute == nullptr) throw OpError("a kernel has no function");
  for (size_t i = 0; i < kernel.constraint_count; ++i) {
    const auto [attr, dtype] = kernel.constraints[i];
    RequireAttr(op, attr, XLA_ATTR_TYPE, "a kernel's constraint");
    if (dtype < 0 || dtype >= kDataTypeCount) {
      throw OpError("there is no dtype " + std::to_string(dtype));
    }
    CheckAttrValue(op.attrs[op.FindAttr(attr)], {{dtype}});
  }
  for (const XLA_KernelDef* other : op.kernels) {
    if (Overlap(kernel, *other)) {
      throw OpError("two kernels serve the same device and dtypes");
    }
  }
  op.kernels.push_back(&kernel);
}

const std::vector<OpDef>& Load(const std::string& path) {
  // Linking with -ffast-math adds a constructor that turns on flush-to-zero.
  const FpScope keeps_arithmetic;
  std::unique_ptr<void, int (*)(void*)> handle(
      dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), &dlclose);
  if (!handle) throw OpError(dlerror());
  const auto get_library = reinterpret_cast<XLA_GetOpLibraryFunction*>(
      dlsym(handle.get(), "XLA_GetOpLibrary"));
  const XLA_OpLibrary* library = get_library ? get_library() : nullptr;
  if (library == nullptr) {
    throw OpError(
        "XLA_GetOpLibrary is missing or gave null, so this is not an op "
        "library; its source must include xla/ops/api/op.h");
  }
  static std::mutex mutex;
  static auto& loaded = *new std::map<void*, std::vector<OpDef>>;
  std::vector<OpDef> ops = ReadOps(*library);
  const std::lock_guard<std::mutex> lock(mutex);
  return loaded.try_emplace(handle.release(), std::move(ops)).first->second;
}

}  // namespace

int OpDef::FindAttr(std::string_view attr) const {
  for (size_t i = 0; i < attrs.size(); ++i) {
    if (attrs[i].name == attr) return i;
  }
  return -1;
}

std::string Summary(const OpDef& op) {
  const auto spell = [](const ArgDef& arg) { return SpecText(arg); };
  std::string text = op.name + "(" + Joined(op.inputs, ", ", spell) + ") -> (" +
                     Joined(op.outputs, ", ", spell) + ")\n";
  for (const AttrDef& attr : op.attrs) text += "  " + SpecText(attr) + "\n";
  return text;
}

std::vector<OpDef> ReadOps(const XLA_OpLibrary& library) {
  if (library.abi_version != XLA_OP_ABI_VERSION) {
    throw OpError("it was built for version " +
                  std::to_string(library.abi_version) +
                  " of the op ABI, but this numfuse has version " +
                  std::to_string(XLA_OP_ABI_VERSION) +
                  "; rebuild it with numfuse.sysconfig.get_compile_flags()");
  }
  std::vector<OpDef> ops;
  const auto find = [&](const char* name) {
    return std::find_if(ops.begin(), ops.end(),
                        [&](const OpDef& op) { return op.name == name; });
  };
  for (size_t i = 0; i < library.op_count; ++i) {
    const XLA_OpDef& raw = library.ops[i];
    Concerning(raw.name, [&] {
      if (find(raw.name) != ops.end())
        throw OpError("the op is declared twice");
      ops.push_back(ReadOp(raw));
    });
  }
  for (size_t i = 0; i < library.kernel_count; ++i) {
    const XLA_KernelDef& kernel = library.kernels[i];
    Concerning(kernel.op, [&] {
      const auto op = find(kernel.op);
      if (op == ops.end()) {
        throw OpError(
            "the library has a kernel for this op, but no REGISTER_OP");
      }
      AddKernel(*op, kernel);
    });
  }
  return ops;
}

const std::vector<OpDef>& LoadOpLibrary(const std::string& path) {
  return *Concerning("cannot load " + path, [&] { return &Load(path); });
}

}  // namespace xla
