//===- TileKernel.h - Writing a kernel in the tile dialect ------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_TILEKERNEL_H
#define BMM_PASSES_FAMILIES_TILED_TILEKERNEL_H

#include "dialect/tile/Ops.h"
#include "passes/families/Family.h"
#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// A `bmm.kernel`, as one warp of its `tile.kernel` sees it.
class TileKernel : public Kernel {
public:
  /// Puts before `op` a tile kernel that `body` fills.
  static void emit(KernelOp op, const KernelFamily &family, int64_t resident,
                   function_ref<void(TileKernel &)> body);

  int64_t warps;
  Val warp, rank;
  /// In the index type.
  Val cluster, clusters;

  /// An op with any number of results.
  template <typename Op, typename... Args>
  Vals create(Args &&...args) {
    return e.wrap(Op::create(e, std::forward<Args>(args)...)->getResults());
  }

  void elect(int64_t electedWarp, function_ref<void()> body);
  /// With no `registers`, it keeps those that it has.
  void role(StringRef label, int64_t roleWarps, int64_t registers,
            function_ref<void()> body);
  void sync(tile::Scope scope) { create<tile::SyncOp>(scope); }

  /// The matrix of `operand` that `at` lies in. It ends at `ends`, or with the
  /// loops.
  Val view(const Operand &operand, const Coord &at, Axis rows, Axis columns,
           const Coord *ends = nullptr);
  /// That of such a view.
  RemapAttr getRemap(const Operand &operand, Axis rows, Axis columns) const;
  /// The coordinates of `at` in the tensor map of `operand`.
  Vals getCoordinates(const Operand &operand, const Coord &at, Axis inner,
                      Axis outer);

  /// Starts to load a fragment like `type` of `input`, from `at` on. Its rows
  /// lie along M.
  Val request(const Operand &input, tile::FragmentType type, const Coord &at,
              Axis columns = Axis::N);
  Val receive(Val requested);

  Val zeros(tile::FragmentType type);
  /// A map whose region `compute` fills, from its arguments. Its results have
  /// the shape of the first.
  using Scalars =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;
  Vals map(ArrayRef<Val> inputs, Scalars compute, bool rough = false);
  /// `sums` in the type that the epilogue takes.
  Val widenSums(Val sums);
  /// Keeps of `fragment`, which starts at `first`, what lies before the end of
  /// `axis`.
  Val maskTail(Val fragment, int dimension, Axis axis, Val first,
               Combiner combiner);

  /// The modifiers that the prologue of `factor` reads.
  SmallVector<const Operand *> getModifiers(unsigned factor);
  /// What is multiplied for `factor`, from its element and those of its
  /// modifiers.
  Value convertFactor(unsigned factor, ImplicitLocOpBuilder &b,
                      ValueRange elements);
  /// Gives `region` a block that takes `types`, and yields what `compute`
  /// makes.
  void fill(Region &region, TypeRange types, Scalars compute);

private:
  TileKernel(KernelOp op, Emitter &e, tile::KernelOp made);

  Val getIota(const Operand &iota, tile::FragmentType type, const Coord &at,
              Axis columns);
};

/// Copies the ops of `from` that `yielded` need, with `arguments` for its own.
SmallVector<Value> inlineScalars(OpBuilder &b, Block &from,
                                 ValueRange arguments, ValueRange yielded);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_TILEKERNEL_H
