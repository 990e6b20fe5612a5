//===- SourceFuzzer.cpp - No text crashes the parsers or the planner ------===//

#include "lib/Compiler/Jit.h"
#include "lib/Compiler/SourceText.h"

using namespace bmmjit;
using namespace llvm;

/// MLIR's archives have no sanitizer, and so would not undo the poisoning that
/// its headers do.
// NOLINTNEXTLINE
extern "C" [[gnu::visibility("default")]] const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef bytes(reinterpret_cast<const char *>(data), size);
  if (auto text = expectedToOptional(decodeSource(bytes, "input")))
    for (StringRef target : {"sm_90a", "cpu"})
      if (errorToBool(draftAheadOfTime({*text, "input"}, target).takeError()))
        break;
  return 0;
}
