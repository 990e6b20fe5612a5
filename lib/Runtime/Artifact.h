//===- Artifact.h - Plans as files ------------------------------*- C++ -*-===//
//
//   "BMMJIT\r\n" | version | size of the payload | its XXH3-64 | payload
//
// Every number is 8 bytes, little-endian. A string or a list is its length and
// then its items. The payload is an Artifact, field by field.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_RUNTIME_ARTIFACT_H
#define BMM_LIB_RUNTIME_ARTIFACT_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

constexpr int64_t kArtifactVersion = 2;

/// What an exported model has beside its code. Its plans take the inputs and
/// then the weights. They give the results, and then those weights that change.
struct Model {
  struct Input {
    std::string name;
    /// The range of each size.
    std::vector<int64_t> least, most;
  };
  struct Weight {
    std::string name;
    /// They belong to the writer, or to the bytes that were read.
    llvm::StringRef bytes;
  };

  std::vector<Input> inputs;
  std::vector<std::string> results;
  std::vector<Weight> weights;
  /// For the front end that wrote it.
  std::string notes;
};

/// That of a weight's argument.
struct WeightType {
  DLDataType dtype;
  llvm::SmallVector<int64_t> shape;
};

struct Artifact {
  /// Of those for one target, the first that takes a call's sizes is used.
  std::vector<Plan> plans;
  /// Unless this is an exported model, it has only weights: the constants.
  Model model;
};

/// Whether the weights and the names are those that each plan needs.
bool fitsPlans(const Artifact &artifact);

std::string writeArtifact(Artifact artifact);

/// Whether `bytes` begin as an artifact does.
bool isArtifact(llvm::StringRef bytes);

/// Reads any version up to ours. Every index in the plans that this returns is
/// in range.
llvm::Expected<Artifact> readArtifact(llvm::StringRef bytes);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_ARTIFACT_H
