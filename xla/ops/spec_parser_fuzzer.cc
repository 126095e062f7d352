// Any text is refused with an OpError, or gives a declaration whose own text
// reads back as the same.

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "xla/ops/op_error.h"
#include "xla/ops/spec_parser.h"

namespace {

template <typename Parse>
void Check(Parse parse, std::string_view spec) {
  std::string text;
  try {
    text = xla::SpecText(parse(spec));
  } catch (const xla::OpError&) {
    return;
  }
  if (xla::SpecText(parse(text)) != text) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view spec(reinterpret_cast<const char*>(data), size);
  Check(xla::ParseAttrSpec, spec);
  Check(xla::ParseArgSpec, spec);
  return 0;
}
