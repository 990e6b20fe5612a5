//===- Stream.h - What a warp keeps of its rows -----------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_STREAM_H
#define BMM_PASSES_FAMILIES_CHAIN_STREAM_H

#include "passes/families/chain/Job.h"
#include "passes/families/tiled/Outlet.h"

namespace mlir::bmm {

/// All of a job but its products. For each tile of keys it turns the first
/// product into weights, and it keeps the reductions of the keys so far.
class Stream {
public:
  Stream(const WarpTile &tile, const ChainLayout &layout, const Chain &chain,
         const ChainJob &job);

  /// The type of the first product.
  tile::FragmentType scores;
  /// The second product, and then the peak and the total that the chain has.
  Vals state;

  Val &getSums() { return state[0]; }
  /// Where the warp's scores of `step` start.
  Coord locate(Val step) const;

  /// Starts to load the score's other inputs, but for those in `inputs`.
  void request(Val step, Bindings &inputs);
  /// The weights, in f32. They and the total are those under the new peak.
  Val weigh(Val step, Val products, const Bindings &inputs);
  /// Brings the sums under that peak too.
  void rescale();
  /// The weights as a factor.
  Val round(Val weights);

  /// Gives the sums of a `type` of the tail with a `number`, from its lhs.
  using Multiply =
      function_ref<Val(size_t number, Val lhs, tile::FragmentType type)>;
  /// Runs the tails and the epilogue.
  void finish(const Outlet &outlet, Multiply multiply);

private:
  Val score(Val step, Val products, const Bindings &inputs);
  Val exponentiate(Val masked);
  void finishReductions();
  Val spread(Val scalar) {
    return e.emit<tile::SplatOp>(row.with(scalar.getType()), scalar);
  }
  Val number(double value) {
    return e.constant(e.getF32FloatAttr(float(value)));
  }

  const WarpTile &tile;
  TileKernel &kernel;
  Emitter &e;
  const ChainLayout &layout;
  Chain chain;
  const ChainJob &job;
  tile::FragmentType row;
  /// The plain score is `unscaled` times a positive constant. Scores and the
  /// peak are held without that `scale`, which the exponential then takes for
  /// free.
  Value unscaled;
  Val scale;
  /// Each row's first key and end, if there is a window.
  Vals window;
  /// What the last step's peak does to earlier sums.
  Val shrink;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_STREAM_H
