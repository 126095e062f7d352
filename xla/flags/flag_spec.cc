#include "xla/flags/flag_spec.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

namespace xla {
namespace {

// Not std::toupper, whose result depends on the locale.
std::string ToUpper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c += 'A' - 'a';
  }
  return upper;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// Visits a flag's default value to read `text` as that type.
struct ValueParser {
  const FlagSpec& spec;
  std::string_view text;

  FlagError Expected(const std::string& allowed) const {
    return FlagError(spec.name + " must be " + allowed + ", not '" +
                     std::string(text) + "'");
  }

  FlagValue operator()(bool) const {
    std::string word = ToUpper(text);
    if (word == "TRUE" || word == "1") return true;
    if (word == "FALSE" || word == "0") return false;
    throw Expected("true, false, 1 or 0");
  }

  FlagValue operator()(int64_t) const {
    std::string_view digits = StripBlanks(text);
    if (digits.size() > 1 && digits[0] == '+' && digits[1] != '-') {
      digits.remove_prefix(1);
    }
    int64_t value = 0;
    const char* end = digits.data() + digits.size();
    auto [stop, error] = std::from_chars(digits.data(), end, value);
    if (error != std::errc() || stop != end || value < spec.minimum ||
        value > spec.maximum) {
      throw Expected("a decimal integer from " + std::to_string(spec.minimum) +
                     " to " + std::to_string(spec.maximum));
    }
    return value;
  }

  FlagValue operator()(Isa) const {
    for (Isa isa : {Isa::kSse42, Isa::kAvx2, Isa::kAvx512}) {
      if (ToUpper(text) == IsaName(isa)) return isa;
    }
    throw Expected("SSE4_2, AVX2 or AVX512");
  }

  FlagValue operator()(const std::string&) const { return std::string(text); }

  FlagValue operator()(const StringList&) const {
    StringList items;
    for (size_t start = 0; start < text.size();) {
      size_t comma = std::min(text.find(',', start), text.size());
      std::string_view item = StripBlanks(text.substr(start, comma - start));
      if (!item.empty()) items.emplace_back(item);
      start = comma + 1;
    }
    return items;
  }
};

}  // namespace

const char* IsaName(Isa isa) {
  constexpr const char* kNames[] = {"SSE4_2", "AVX2", "AVX512"};
  return kNames[static_cast<int>(isa)];
}

FlagValues DefaultValues(const FlagSpecs& specs) {
  FlagValues values;
  for (const FlagSpec& spec : specs) values[spec.name] = spec.default_value;
  return values;
}

const FlagSpec* FindFlagOrNull(const FlagSpecs& specs, std::string_view name) {
  for (const FlagSpec& spec : specs) {
    if (spec.name == name) return &spec;
  }
  return nullptr;
}

const FlagSpec& FindFlag(const FlagSpecs& specs, std::string_view name) {
  if (const FlagSpec* spec = FindFlagOrNull(specs, name)) return *spec;
  auto nearest = std::min_element(
      specs.begin(), specs.end(), [&](const FlagSpec& a, const FlagSpec& b) {
        return EditDistance(a.name, name) < EditDistance(b.name, name);
      });
  throw FlagError("there is no flag '" + std::string(name) +
                  "'; the nearest is " + nearest->name);
}

FlagValue ParseFlagValue(const FlagSpec& spec, std::string_view text) {
  FlagValue value = std::visit(ValueParser{spec, text}, spec.default_value);
  if (!spec.why_not_true.empty() && value == FlagValue(true)) {
    throw FlagError(spec.name + " cannot be true: " + spec.why_not_true);
  }
  return value;
}

std::string FlagText(const FlagValue& value) {
  if (auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (auto* number = std::get_if<int64_t>(&value))
    return std::to_string(*number);
  if (auto* isa = std::get_if<Isa>(&value)) return IsaName(*isa);
  if (auto* text = std::get_if<std::string>(&value)) return *text;
  std::string joined;
  for (const std::string& item : std::get<StringList>(value)) {
    joined += joined.empty() ? item : "," + item;
  }
  return joined;
}

std::string_view StripBlanks(std::string_view text) {
  size_t first = text.find_first_not_of(kBlanks);
  if (first == text.npos) return text.substr(0, 0);
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

}  // namespace xla
