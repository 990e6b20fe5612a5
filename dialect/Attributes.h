//===- Attributes.h - Attributes of the bmm dialect -------------*- C++ -*-===//

#ifndef BMM_DIALECT_ATTRIBUTES_H
#define BMM_DIALECT_ATTRIBUTES_H

#include "dialect/Digits.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "dialect/Enums.h.inc"

namespace mlir::bmm {

/// One number for each dimension of a matrix product.
struct MNK {
  int64_t m = 1, n = 1, k = 1;

  int64_t volume() const { return m * n * k; }
  bool operator==(const MNK &) const = default;
};

llvm::hash_code hash_value(const MNK &triple); // NOLINT: LLVM's hook
raw_ostream &operator<<(raw_ostream &os, const MNK &triple);

/// The fields of a ScheduleAttr, for code that weighs many and keeps one.
struct Schedule {
  Family family;
  MNK tile;
  MNK workers;
  int64_t stages = 1;
  int64_t split = 1;
  MNK cluster;
  bool pingpong = false;
  bool swap = false;
  Repack repack = Repack::None;
  bool streamK = false;
  MNK block;
  Repack pack = Repack::None;

  /// Whether the runtime calls a library, and no code is generated.
  bool callsLibrary() const { return family == Family::Cublas; }

  /// How far along K the blocks of a cluster get in one step.
  int64_t getDepthOfStep() const { return tile.k * cluster.k; }

  /// Whether factor 0 (lhs) or 1 (rhs) is copied first.
  bool repacks(unsigned factor) const {
    return (static_cast<unsigned>(repack) >> factor) & 1;
  }
};

/// The compute capability that a target name stands for (90 for `sm_90a`), 0
/// for a CPU, and nothing for a name that is not a target.
std::optional<int> parseTargetName(StringRef name);

constexpr StringLiteral kTargetHint =
    "the targets are cpu, sm_90a, sm_NN from sm_60 up, cpu_avx2, cpu_avx512, "
    "cpu_avx512_bf16, cpu_neon and cpu_neon_bf16";

/// Prints and parses `[?, 0, 1]`.
void printExtents(AsmPrinter &printer, ArrayRef<int64_t> extents);
ParseResult parseExtents(AsmParser &parser, SmallVectorImpl<int64_t> &extents);

} // namespace mlir::bmm

#define GET_ATTRDEF_CLASSES
#include "dialect/Attributes.h.inc"

#endif // BMM_DIALECT_ATTRIBUTES_H
