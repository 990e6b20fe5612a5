//===- Runs.cpp - An epilogue that reduces runs of columns ----------------===//
//
// The region is cut into maps, with a tile.reduce between them. A map yields
// all that later ones need, so no value is computed twice.
//
//===----------------------------------------------------------------------===//

#include "passes/families/tiled/Runs.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
struct Stages {
  TileKernel &kernel;
  DenseMap<Value, Val> known;

  /// The fragments of `wanted`. Those `ofRuns` have one column.
  Vals compute(ArrayRef<Value> wanted, bool ofRuns) {
    Block &body = *kernel.op.getBody();
    llvm::SetVector<Value> reached(llvm::from_range, wanted), read;
    // A map has the shape of its first input.
    read.insert(ofRuns ? findWithin(body) : Value(body.getArgument(0)));
    for (size_t next = 0; next < reached.size(); ++next) {
      Value value = reached[next];
      if (!ofRuns && !known.contains(value) && isOfRuns(value))
        compute(value, /*ofRuns=*/true);
      if (known.contains(value))
        read.insert(value);
      else
        reached.insert_range(value.getDefiningOp()->getOperands());
    }
    SmallVector<Value> yielded(wanted);
    for (Value value : reached)
      if (!known.contains(value) && !value.getDefiningOp<arith::ConstantOp>() &&
          !llvm::is_contained(wanted, value) &&
          llvm::any_of(value.getUsers(), [&](Operation *user) {
            return isa<YieldOp>(user) || !reached.contains(user->getResult(0));
          }))
        yielded.push_back(value);

    Vals results = kernel.map(
        llvm::map_to_vector(read, [&](Value value) { return known[value]; }),
        [&](ImplicitLocOpBuilder &b, ValueRange elements) {
          IRMapping mapping;
          mapping.map(read, elements);
          return cloneScalars(b, yielded, mapping);
        });
    for (auto [value, result] : llvm::zip(yielded, results))
      known.try_emplace(value, result);
    results.truncate(wanted.size());
    return results;
  }
};
} // namespace

Vals bmm::reduceRuns(TileKernel &kernel, ArrayRef<Value> given,
                     ArrayRef<Val> fragments) {
  Stages stages{kernel, DenseMap<Value, Val>()};
  for (auto [value, fragment] : llvm::zip(given, fragments))
    stages.known[value] = fragment;
  Block &body = *kernel.op.getBody();
  tile::FragmentType chunk = tile::getFragmentType(fragments[0]);
  for (WithinOp op : body.getOps<WithinOp>()) {
    Val total = kernel.e.emit<tile::ReduceOp>(
        chunk.with(chunk.getRows(), 1).with(op.getType()), op.getCombiner(),
        stages.compute(op.getValue(), /*ofRuns=*/false)[0]);
    stages.known[op] = total;
  }

  OperandRange yielded = body.getTerminator()->getOperands();
  Vals outputs(yielded.size());
  for (bool ofRuns : {true, false}) {
    auto numbers =
        llvm::filter_to_vector(llvm::seq(outputs.size()), [&](size_t number) {
          const Operand &output = kernel.outputs[number];
          return ofRuns ==
                 (isOfRuns(yielded[number]) &&
                  (output.access.getRemap() || !output.follows(Axis::N)));
        });
    if (numbers.empty())
      continue;
    Vals values = stages.compute(
        llvm::map_to_vector(numbers, [&](size_t at) { return yielded[at]; }),
        ofRuns);
    for (auto [number, value] : llvm::zip(numbers, values))
      outputs[number] = value;
  }
  return outputs;
}
