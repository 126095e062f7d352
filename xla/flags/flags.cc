#include "xla/flags/flags.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "xla/flags/parse_flags_from_env.h"

namespace xla {
namespace {

#ifdef XLA_HAS_MKL
constexpr bool kHasMkl = true;
#else
constexpr bool kHasMkl = false;
#endif

// NUMFUSE_CACHE_DIR, else a folder in the user's cache folder, else none.
std::string DefaultCacheDirectory() {
  if (const char* chosen = std::getenv("NUMFUSE_CACHE_DIR")) return chosen;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache && *cache == '/') return std::string(cache) + "/numfuse";
  const char* home = std::getenv("HOME");
  return home && *home == '/' ? std::string(home) + "/.cache/numfuse" : "";
}

// Owns every Flags object that was ever current, since a reader may still hold
// any of them. Equal settings share one object, so switching back and forth
// allocates nothing that stays.
class FlagStore {
 public:
  // Never destroyed: worker threads may read flags while the process exits.
  static FlagStore& Get() {
    static FlagStore* const store = new FlagStore;
    return *store;
  }

  const Flags& current() const {
    return *current_.load(std::memory_order_acquire);
  }

  const Flags& Change(const std::function<void(FlagValues&)>& change) {
    std::lock_guard<std::mutex> lock(mutex_);
    const Flags& old = current();
    FlagValues values = old.by_name;
    change(values);
    Publish(values);
    return old;
  }

 private:
  FlagStore() { Publish(DefaultValues(DeclaredFlags())); }

  void Publish(const FlagValues& values) {
    auto entry = snapshots_.try_emplace(values, MakeFlags(values)).first;
    current_.store(&entry->second, std::memory_order_release);
  }

  Flags MakeFlags(const FlagValues& values) {
    Flags flags;
#define XLA_FLAG(type, name, ...) flags.name = std::get<type>(values.at(#name));
#include "xla/flags/flags.inc"
#undef XLA_FLAG
    flags.by_name = values;
    std::vector<FlagValue> key;
    for (const FlagSpec& spec : DeclaredFlags()) {
      if (spec.effect == FlagEffect::kChangesCode) {
        key.push_back(values.at(spec.name));
      }
    }
    flags.codegen_id =
        codegen_ids_.try_emplace(key, codegen_ids_.size()).first->second;
    return flags;
  }

  std::atomic<const Flags*> current_;
  std::mutex mutex_;  // Held by writers; guards the two maps.
  std::map<FlagValues, Flags> snapshots_;
  std::map<std::vector<FlagValue>, int64_t> codegen_ids_;
};

}  // namespace

const Flags& GetFlags() { return FlagStore::Get().current(); }

const FlagSpecs& DeclaredFlags() {
  static const FlagSpecs* const specs = new FlagSpecs{
#define XLA_FLAG(type, name, default_value, effect, ...) \
  {#name, static_cast<type>(default_value), FlagEffect::effect, __VA_ARGS__},
#include "xla/flags/flags.inc"
#undef XLA_FLAG
  };
  return *specs;
}

const Flags& ChangeFlags(const std::function<void(FlagValues&)>& change) {
  return FlagStore::Get().Change(change);
}

const Flags& SetFlags(const std::map<std::string, std::string>& texts) {
  return ChangeFlags([&](FlagValues& values) {
    for (const auto& [name, text] : texts) {
      values[name] = ParseFlagValue(FindFlag(DeclaredFlags(), name), text);
    }
  });
}

FlagValues LoadFlagsFromEnv() {
  const FlagSpecs& specs = DeclaredFlags();
  FlagValues shared = DefaultValues(specs);
  ParseFlagsFromEnv("TF_XLA_FLAGS", Ownership::kShared, specs, shared);
  ParseFlagsFromEnv("XLA_FLAGS", Ownership::kShared, specs, shared);
  FlagValues values = shared;
  ParseFlagsFromEnv("NUMFUSE_FLAGS", Ownership::kOurs, specs, values);
  ChangeFlags([&](FlagValues& current) { current = values; });
  return shared;
}

const FlagValues& LoadFlagsFromEnvOnce() {
  static const FlagValues* const shared = new FlagValues(LoadFlagsFromEnv());
  return *shared;
}

}  // namespace xla
