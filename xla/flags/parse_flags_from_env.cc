#include "xla/flags/parse_flags_from_env.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace xla {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (text.substr(0, prefix.size()) != prefix) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes and returns everything before the first of the characters `stops`.
std::string_view ConsumeUntil(std::string_view& text, std::string_view stops) {
  std::string_view head = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(head.size());
  return head;
}

// `key` or `key=value`.
struct Token {
  std::string_view spelling;
  std::string_view key;
  std::optional<std::string> value;
  const char* syntax_error = nullptr;
};

// Consumes the rest of a quoted value, up to and including its closing quote.
void ConsumeQuoted(std::string_view& text, char quote, Token& token) {
  std::string& value = token.value.emplace();
  size_t i = 0;
  for (; i < text.size() && text[i] != quote; ++i) {
    if (quote == '"' && text[i] == '\\' && i + 1 < text.size()) ++i;
    value += text[i];
  }
  text.remove_prefix(i);
  if (!ConsumePrefix(text, {&quote, 1})) {
    token.syntax_error = "the quote is never closed";
  } else if (!ConsumeUntil(text, kBlanks).empty()) {
    token.syntax_error = "a blank must follow the closing quote";
  }
}

Token ConsumeToken(std::string_view& text) {
  const std::string_view start = text;
  Token token;
  token.key = ConsumeUntil(text, std::string(kBlanks) + "=");
  if (ConsumePrefix(text, "='")) {
    ConsumeQuoted(text, '\'', token);
  } else if (ConsumePrefix(text, "=\"")) {
    ConsumeQuoted(text, '"', token);
  } else if (ConsumePrefix(text, "=")) {
    token.value = ConsumeUntil(text, kBlanks);
  }
  token.spelling = start.substr(0, start.size() - text.size());
  return token;
}

std::vector<Token> Tokenize(std::string_view text, bool allow_comments) {
  std::vector<Token> tokens;
  while (!(text = StripBlanks(text)).empty()) {
    if (allow_comments && text[0] == '#') {
      ConsumeUntil(text, "\r\n");
    } else {
      tokens.push_back(ConsumeToken(text));
    }
  }
  return tokens;
}

bool IsBool(const FlagSpec* spec) {
  return spec && std::holds_alternative<bool>(spec->default_value);
}

// The flag that a token sets, and its value.
std::pair<const FlagSpec&, FlagValue> Interpret(const Token& token,
                                                const FlagSpecs& specs) {
  std::string_view name = token.key;
  if (!ConsumePrefix(name, "--")) {
    throw FlagError("write each flag as --name or --name=value");
  }
  if (std::string_view rest = name; !token.value && ConsumePrefix(rest, "no")) {
    const FlagSpec* negated = FindFlagOrNull(specs, rest);
    if (IsBool(negated)) return {*negated, false};
  }
  const FlagSpec& spec = FindFlag(specs, name);
  if (token.value) return {spec, ParseFlagValue(spec, *token.value)};
  if (IsBool(&spec)) return {spec, ParseFlagValue(spec, "true")};
  throw FlagError(spec.name + " needs a value: write --" + spec.name + "=...");
}

void Assign(FlagValue& target, const FlagValue& value) {
  if (auto* list = std::get_if<StringList>(&target)) {
    const auto& items = std::get<StringList>(value);
    list->insert(list->end(), items.begin(), items.end());
  } else {
    target = value;
  }
}

void Apply(const std::vector<Token>& tokens, const std::string& source,
           Ownership ownership, const FlagSpecs& specs, FlagValues& values) {
  bool follows_our_flag = false;
  for (const Token& token : tokens) {
    auto located = [&](const char* reason) {
      return FlagError(source + ", at '" + std::string(token.spelling) +
                       "': " + reason);
    };
    if (token.syntax_error) throw located(token.syntax_error);
    try {
      auto [spec, value] = Interpret(token, specs);
      Assign(values.at(spec.name), value);
      follows_our_flag = true;
    } catch (const FlagError& error) {
      // In `--b false`, passing over the word would set b to the opposite of
      // what was meant.
      bool is_stray_value = follows_our_flag && token.spelling[0] != '-';
      if (ownership == Ownership::kOurs || is_stray_value) {
        throw located(error.what());
      }
      follows_our_flag = false;
    }
  }
}

std::string ReadFlagFile(const std::string& variable, const std::string& path) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"),
                                             &std::fclose);
  std::string contents;
  for (int c; file && (c = std::getc(file.get())) != EOF;) {
    contents += static_cast<char>(c);
  }
  if (!file || std::ferror(file.get())) {
    const char* cause = std::strerror(errno);
    throw FlagError(variable + " does not start with '-', so '" + path +
                    "' was taken for a file of flags, which cannot be read: " +
                    cause + ". Write flags as --name=value");
  }
  return contents;
}

}  // namespace

void ParseFlagsFromEnv(const std::string& variable, Ownership ownership,
                       const FlagSpecs& specs, FlagValues& values) {
  const char* setting = std::getenv(variable.c_str());
  std::string_view text = StripBlanks(setting ? setting : "");
  if (text.empty() || text[0] == '-') {
    return ParseFlags(text, variable, ownership, specs, values);
  }
  const std::string path(text), contents = ReadFlagFile(variable, path);
  text = contents;
  ConsumePrefix(text, kByteOrderMark);
  Apply(Tokenize(text, /*allow_comments=*/true),
        variable + " (file " + path + ")", ownership, specs, values);
}

void ParseFlags(std::string_view text, const std::string& source,
                Ownership ownership, const FlagSpecs& specs,
                FlagValues& values) {
  Apply(Tokenize(text, /*allow_comments=*/false), source, ownership, specs,
        values);
}

}  // namespace xla
