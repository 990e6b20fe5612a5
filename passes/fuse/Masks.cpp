//===- Masks.cpp - The values that can hide a chain's score ---------------===//

#include "passes/fuse/Masks.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::arith;

using Number = std::optional<double>;

/// A constant factor may stand between a mask and the score.
static bool isHiding(Number x) { return x && *x <= kHidingScore / 1e4; }

/// The result of `op`, as far as the operands that are known settle it. Of a
/// hiding score it is the highest.
static Number evaluate(Operation *op, ArrayRef<Number> x) {
  auto apply = [&](auto function) -> Number {
    if (llvm::is_contained(x, std::nullopt))
      return std::nullopt;
    return function(x.front().value_or(0), x.back().value_or(0));
  };
  auto add = [](Number a, Number b) -> Number {
    return a && b ? *a + *b : isHiding(a) ? a : isHiding(b) ? b : Number();
  };
  return TypeSwitch<Operation *, Number>(op)
      .Case([](ConstantOp constant) { return getFloatConstant(constant); })
      .Case<ExtFOp, TruncFOp, UIToFPOp>([&](auto) { return x[0]; })
      .Case([&](NegFOp) { return apply([](double a, double) { return -a; }); })
      .Case([&](math::ExpOp) {
        return apply([](double a, double) { return std::exp(a); });
      })
      .Case<MaximumFOp, MaxNumFOp>([&](auto) {
        return apply([](double a, double b) { return std::max(a, b); });
      })
      .Case([&](AddFOp) { return add(x[0], x[1]); })
      .Case([&](SubFOp) { return add(x[0], x[1] ? -*x[1] : Number()); })
      .Case([&](MulFOp) {
        Number product = apply(std::multiplies());
        return !product && (x[0] == 0 || x[1] == 0) ? 0 : product;
      })
      .Case([&](math::FmaOp) {
        return add(x[0] && x[1] ? *x[0] * *x[1] : Number(), x[2]);
      })
      .Case([&](DivFOp) { return apply(std::divides()); })
      .Case([&](SelectOp) -> Number {
        if (x[0])
          return x[*x[0] != 0 ? 1 : 2];
        return x[1] == x[2] || (isHiding(x[1]) && isHiding(x[2]))
                   ? std::max(x[1], x[2])
                   : Number();
      })
      .Default(Number());
}

namespace {
class MaskFinder {
public:
  MaskFinder(FusedOp op, const Chain &chain, ShapeAnalysis &shapes)
      : op(op), chain(chain), shapes(shapes), b(op.getContext()),
        varies(op.findVariation()), streamed(DotOp(chain.outer).getLoop()) {}

  SmallVector<Mask> find() {
    for (Operation &scalar : *op.getBody())
      if (isa<SelectOp, UIToFPOp>(scalar) &&
          scalar.getOperand(0).getType().isInteger(1))
        for (bool hiding : {false, true})
          consider(scalar.getOperand(0), hiding, b.getBoolAttr(!hiding));
    for (AddFOp sum : op.getBody()->getOps<AddFOp>())
      for (Value addend : sum.getOperands())
        if (chain.readsProduct(sum) && mayBeMask(addend))
          for (double hiding : {kHidingScore, -double(INFINITY)})
            consider(addend, hiding, b.getFloatAttr(addend.getType(), -0.0));

    // What a finite number hides counts if all that it leaves is as low, which
    // a bias could make it.
    if (llvm::any_of(findData(chain.score),
                     [&](Value input) { return varies[input].any(); }))
      llvm::erase_if(masks, [](const Mask &mask) { return !mask.absolute; });
    return masks;
  }

private:
  bool isMask(Value value) const {
    return llvm::is_contained(llvm::map_range(masks, std::mem_fn(&Mask::value)),
                              value);
  }

  /// The arguments in memory that `value` reads, but not through a mask.
  SmallVector<Value> findData(Value value) {
    SmallVector<Value> data;
    llvm::SetVector<Value> reached;
    reached.insert(value);
    for (size_t next = 0; next < reached.size(); ++next) {
      Value each = reached[next];
      if (isMask(each) || each.getDefiningOp<DotOp>())
        continue;
      if (Operation *source = each.getDefiningOp())
        reached.insert_range(source->getOperands());
      else if (!shapes
                    .getLayout(
                        op.getOperand(cast<BlockArgument>(each).getArgNumber()))
                    .isIota)
        data.push_back(each);
    }
    return data;
  }

  /// Only its values tell a mask from a bias. So we take for one what is the
  /// same for the keys' innermost batch, as for all heads, and cheap to sum up.
  bool mayBeMask(Value addend) {
    llvm::SmallBitVector batch = varies[DotOp(chain.inner).getRhs()];
    batch.reset(streamed).reset(DotOp(chain.inner).getLoop());
    return !addend.getType().isF64() &&
           (batch.none() || !varies[addend][batch.find_last()]) &&
           llvm::any_of(findData(addend),
                        [&](Value input) { return varies[input][streamed]; });
  }

  /// What is subtracted from a finite hiding score may be its row's maximum,
  /// from an earlier kernel, and so be as low.
  bool mayCancel(Operation *scalar, ArrayRef<Number> x) const {
    return !chain.peak && isa<SubFOp>(scalar) && x[0] != -INFINITY && !x[1];
  }

  void consider(Value value, double hiding, TypedAttr neutral) {
    if (chain.readsProduct(value) || isMask(value))
      return;
    DenseMap<Value, Number> known = {{value, hiding}};
    for (Operation &scalar : op.getBody()->without_terminator()) {
      auto x = llvm::map_to_vector(scalar.getOperands(), [&](Value operand) {
        return known.lookup(operand);
      });
      if (!mayCancel(&scalar, x))
        known.try_emplace(scalar.getResult(0), evaluate(&scalar, x));
    }
    if (llvm::all_of(chain.getScores(), [&](Value score) {
          return chain.peak ? isHiding(known.lookup(score))
                            : known.lookup(score) == 0;
        }))
      masks.push_back({value, neutral,
                       !chain.peak || known.lookup(chain.score) == -INFINITY,
                       hiding});
  }

  FusedOp op;
  const Chain &chain;
  ShapeAnalysis &shapes;
  Builder b;
  DenseMap<Value, llvm::SmallBitVector> varies;
  unsigned streamed;
  SmallVector<Mask> masks;
};
} // namespace

SmallVector<Mask> bmm::findMasks(FusedOp op, const Chain &chain,
                                 ShapeAnalysis &shapes) {
  return MaskFinder(op, chain, shapes).find();
}
