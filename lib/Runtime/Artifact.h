//===- Artifact.h - Plans as files ------------------------------*- C++ -*-===//
//
//   "BMMJIT\r\n" | version | size of the payload | its XXH3-64 | payload
//
// Every number is 8 bytes, little-endian. A string or a list is its length and
// then its items. The payload is a list of plans, field by field as in Plan.h.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_RUNTIME_ARTIFACT_H
#define BMM_LIB_RUNTIME_ARTIFACT_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

constexpr int64_t kArtifactVersion = 2;

std::string writeArtifact(std::vector<Plan> plans);

/// Reads any version up to ours. Every index in the plans that this returns is
/// in range.
llvm::Expected<std::vector<Plan>> readArtifact(llvm::StringRef bytes);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_ARTIFACT_H
