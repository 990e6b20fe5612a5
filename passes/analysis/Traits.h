//===- Traits.h - The facts that shape a kernel -----------------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_TRAITS_H
#define BMM_PASSES_ANALYSIS_TRAITS_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// The facts about an access that shape a kernel.
struct OperandTraits {
  explicit OperandTraits(AccessAttr access);

  int64_t bytes, vector, terms;
  std::optional<Axis> unit;
  /// `half` is of the type that is multiplied.
  bool half, followsM, followsN, followsK;
  /// Of a factor: its buffers, and whether it is multiplied as another type.
  int64_t copies;
  bool converted;
  bool integer, iota, table, mapped;
  /// See Problem::Operand.
  int64_t ownN, ownK;
  /// Of an output.
  FoldAttr fold;
  RemapAttr remap;
  unsigned batchRank;

  /// None if it is plain.
  Digits getDigits(Axis axis) const {
    return remap.getDigits(batchRank + unsigned(axis));
  }
  bool follows(Axis axis) const {
    return std::array{followsM, followsN, followsK}[size_t(axis)];
  }
  /// Whether it stays the same over each aligned run of `length` along `axis`.
  bool isConstantOver(Axis axis, int64_t length) const {
    return !follows(axis) || getDigits(axis).getStep() % length == 0;
  }
};

struct ChainTraits {
  ChainTraits(const Chain &chain, ArrayRef<AccessAttr> inputs);

  /// See Chain.
  SmallVector<unsigned, 4> factors;
  std::array<std::optional<unsigned>, 2> rows;
  bool hasPeak, hasWindow, hasHoles;
  /// Whether the window differs from row to row.
  bool slants = false;
  /// Whether only its start does, so that later rows are taken to see less.
  bool narrows = false;
  std::optional<BraidFactors> braid;
  /// The inputs of the plain score, and those of the epilogue.
  llvm::SmallBitVector scoreInputs, laterInputs;
  /// The instructions of the plain score, but for a last constant factor.
  int64_t scoreOps = 0;
};

/// What is the same for a problem and for its kernel, whose sizes are erased. A
/// family's rules and layout depend on nothing else.
struct KernelTraits {
  explicit KernelTraits(const Problem &problem);
  explicit KernelTraits(KernelOp kernel);

  SmallVector<OperandTraits, 2> factors, inputs, outputs;
  /// What the prologue reads for each factor, beside that.
  std::array<SmallVector<OperandTraits, 0>, 2> modifiers;
  /// The axis that groups divide, and a bound on their number.
  std::optional<Axis> cut;
  int64_t mostGroups = 0;
  unsigned batchRank;
  Precision precision;
  /// Whether the outputs are a workspace for the parts of K.
  bool partial = false;
  /// Whether a tensor map can describe each factor, and whether it has lines.
  std::array<bool, 2> tensorMappable = {}, hasLines = {true, true};
  /// Whether the factors are bf16, and `isTinyBatch`.
  bool bf16 = false, tinyBatch;
  /// The most that K can be, and the largest of the sizes. A kernel takes its
  /// launches to keep to the rules on these.
  int64_t longestK = 1, largestSize = 1;

  /// See dialect/HeadStart.h. A problem alone does not tell.
  std::optional<unsigned> settled;

  std::optional<ChainTraits> chain;
  bool hasPrologue, rowwise;
  /// Those of the prologue, along K.
  int64_t factorReductions;
  /// See Problem.
  int64_t within = 0;
  std::optional<Updates> updates;
  /// Bounds on N, as far as they are known.
  int64_t shortestRow;
  std::optional<int64_t> longestRow;
  /// See Problem::getSkew.
  int64_t skew;
  /// The type of both factors' elements, if they have 8 bits and are only
  /// widened. Floats may also have scales that last for `kScaleDepth` along K.
  enum class Narrow { None, Float, Integer } narrow = Narrow::None;
  static constexpr int64_t kScaleDepth = 128;

  /// The size of one sum.
  int64_t getSumBytes() const { return sumBytes; }
  int64_t countProducts() const {
    return factors.empty()
               ? chain.has_value()
               : std::max(factors.front().copies, factors.back().copies);
  }
  /// The length of a side product's sums, or 0.
  int64_t getSideDepth() const {
    int64_t depth = 0;
    for (const OperandTraits &input : inputs)
      depth = std::max(depth, input.ownK);
    return chain ? 0 : depth;
  }
  int64_t countFolds() const {
    return llvm::count_if(
        outputs, [](const OperandTraits &output) { return bool(output.fold); });
  }
  /// Whether a factor, or what is read with it, has a remap.
  bool isRemapped(unsigned factor) const {
    return factors[factor].remap ||
           llvm::any_of(modifiers[factor], [](const OperandTraits &modifier) {
             return bool(modifier.remap);
           });
  }
  /// Whether a factor's tile has its rows along K, and not along M or N.
  bool isKMajor(unsigned factor) const {
    return factors[factor].unit != getFreeAxis(factor);
  }

private:
  /// `values` has what the prologue, if any, yields for each factor.
  void setFactors(ArrayRef<AccessAttr> accesses, ArrayRef<AccessAttr> with,
                  ArrayRef<Value> values, bool exactRounding);
  int64_t sumBytes = 4;
};

/// The numbers whose product is `value`, a factor of a prologue, if just one of
/// them is that factor's element. They are without that one, and any rounding.
std::optional<SmallVector<Value>> findScales(Value value);

/// About how many instructions a scalar region, if any, spends on an element.
int64_t countOps(Block *region);
/// The same, without the work that follows from a row's reductions alone.
int64_t countPrologueOps(Block *region);
/// Those on the way from a product's factors, without casts. That is about all
/// that is left if the other operands seldom change.
int64_t countDecodingOps(Block *prologue);

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_TRAITS_H
