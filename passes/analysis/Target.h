//===- Target.h - What is known of a machine --------------------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_TARGET_H
#define BMM_PASSES_ANALYSIS_TARGET_H

#include "dialect/Attributes.h"

namespace mlir::bmm {

/// The vector instructions that a CPU kernel is written for.
struct InstructionSet {
  StringRef name;
  /// LLVM's names for the architecture and for all that the code may use.
  StringRef architecture, features;
  int64_t vectorBytes, registers, l2Bytes;
  /// The intrinsic that adds the products of pairs of bf16 to f32, if any.
  StringRef pairDot;

  /// For a CPU target's name; `cpu` is the best set that this machine has.
  static const InstructionSet &get(StringRef target);
};

struct Target {
  /// 90 for sm_90a; 0 for the CPU.
  int capability = 0;
  int64_t cores = 1;
  int64_t mhz = 1;
  int64_t l2Bytes = 0;
  int64_t gbPerS = 1;

  // Of one multiprocessor.
  int64_t sharedBytes = 0;
  int64_t threads = 0;
  /// Multiply-adds a clock: 16-bit on tensor cores, f32 and f64 without.
  int64_t tensorMacs = 0, f32Macs = 0, f64Macs = 0;

  bool hasWgmma = false;
  /// Null on a GPU.
  const InstructionSet *isa = nullptr;

  /// The architecture's usual card, with the figures that `attr` gives.
  static Target get(TargetAttr attr);
  static Target get(StringRef name);

  /// The multiprocessors that clusters of `size` blocks can fill.
  int64_t getUsableCores(int64_t size) const;

  bool isGpu() const { return capability != 0; }
  /// mma.sync on bf16, and cp.async.
  bool hasMma() const { return capability >= 80; }
  /// Clusters, and programmatic dependent launch.
  bool hasClusters() const { return capability == 90; }
};

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_TARGET_H
