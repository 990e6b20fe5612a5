//===- ArtifactFuzzer.cpp - No bytes crash the artifact reader ------------===//

#include "lib/Runtime/Artifact.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/xxhash.h"

using namespace bmmjit;
using namespace llvm;

/// What is accepted must be accepted again once it is written.
static void read(StringRef bytes) {
  if (auto artifact = expectedToOptional(readArtifact(bytes)))
    if (!expectedToOptional(readArtifact(writeArtifact(*artifact))))
      abort();
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string bytes(reinterpret_cast<const char *>(data), size);
  read(bytes);

  // No mutation passes the checksum, so mend it, to reach what lies behind.
  constexpr size_t kSizeAt = 16, kHashAt = 24, kPayloadAt = 32;
  if (size >= kPayloadAt) {
    StringRef payload = StringRef(bytes).drop_front(kPayloadAt);
    support::endian::write64le(&bytes[kSizeAt], payload.size());
    support::endian::write64le(&bytes[kHashAt], xxh3_64bits(payload));
    read(bytes);
  }
  return 0;
}
