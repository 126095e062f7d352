#include "xla/c/c_api.h"

#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <utility>
#include <variant>

#include "xla/flags/flags.h"
#include "xla/flags/parse_flags_from_env.h"

struct XLA_Status {
  XLA_Code code = XLA_OK;
  std::string message;
};

namespace {

// Runs `work` on flags that have been read from the environment. Exceptions
// cannot cross into C, so they become the status and a result of zero.
template <typename Work>
auto WithFlags(XLA_Status* status, Work work) -> decltype(work()) {
  XLA_SetStatus(status, XLA_OK, nullptr);
  try {
    xla::LoadFlagsFromEnvOnce();
    return work();
  } catch (const xla::FlagError& error) {
    XLA_SetStatus(status, XLA_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    XLA_SetStatus(status, XLA_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    XLA_SetStatus(status, XLA_INTERNAL, error.what());
  }
  return decltype(work())();
}

const char* NotNull(const char* text, const std::string& parameter) {
  if (text == nullptr) throw xla::FlagError("`" + parameter + "` is null");
  return text;
}

template <typename T>
T Exchange(const char* name, T value, XLA_Status* status) {
  return WithFlags(status, [&] {
    const xla::Flags& old = xla::SetFlags({{name, xla::FlagText(value)}});
    return std::get<T>(old.by_name.at(name));
  });
}

}  // namespace

const char* XLA_Version() { return "0.1.0"; }

XLA_Status* XLA_NewStatus() { return new (std::nothrow) XLA_Status; }

void XLA_DeleteStatus(XLA_Status* status) { delete status; }

void XLA_SetStatus(XLA_Status* status, XLA_Code code, const char* message) {
  if (status == nullptr) return;
  status->code = code;
  try {
    status->message = code == XLA_OK || message == nullptr ? "" : message;
  } catch (const std::bad_alloc&) {
    status->message.clear();
  }
}

XLA_Code XLA_GetCode(const XLA_Status* status) { return status->code; }

const char* XLA_Message(const XLA_Status* status) {
  return status->message.c_str();
}

void XLA_ParseFlags(const char* flags, XLA_Status* status) {
  WithFlags(status, [&] {
    xla::ChangeFlags([&](xla::FlagValues& values) {
      xla::ParseFlags(NotNull(flags, "flags"), "XLA_ParseFlags",
                      xla::Ownership::kOurs, xla::DeclaredFlags(), values);
    });
  });
}

void XLA_SetFlag(const char* name, const char* value, XLA_Status* status) {
  WithFlags(status, [&] {
    xla::SetFlags({{NotNull(name, "name"), NotNull(value, "value")}});
  });
}

size_t XLA_GetFlag(const char* name, char* buffer, size_t size,
                   XLA_Status* status) {
  if (size > 0) buffer[0] = '\0';
  return WithFlags(status, [&] {
    const xla::FlagSpec& spec =
        xla::FindFlag(xla::DeclaredFlags(), NotNull(name, "name"));
    const std::string text =
        xla::FlagText(xla::GetFlags().by_name.at(spec.name));
    std::snprintf(buffer, size, "%s", text.c_str());
    return text.size();
  });
}

bool XLA_SetCompilationEnabled(bool enabled, XLA_Status* status) {
  return WithFlags(status, [&] {
    const auto change = [&](xla::FlagValues& values) {
      static int64_t suspended = 0;  // Guarded by ChangeFlags().
      int64_t& mode = std::get<int64_t>(values.at("tf_xla_auto_jit"));
      if (enabled && mode < 0) mode = std::exchange(suspended, 0);
      if (!enabled && mode >= 0) suspended = std::exchange(mode, -1);
    };
    return xla::ChangeFlags(change).tf_xla_auto_jit >= 0;
  });
}

bool XLA_SetEnableLazyCompilation(bool enabled, XLA_Status* status) {
  return Exchange("tf_xla_enable_lazy_compilation", enabled, status);
}

bool XLA_SetCpuGlobalJit(bool enabled, XLA_Status* status) {
  return Exchange("tf_xla_cpu_global_jit", enabled, status);
}

int XLA_SetAutoJitMode(int mode, XLA_Status* status) {
  return Exchange<int64_t>("tf_xla_auto_jit", mode, status);
}

int64_t XLA_SetMinClusterSize(int64_t size, XLA_Status* status) {
  return Exchange("tf_xla_min_cluster_size", size, status);
}
