//===- Copies.cpp - Between global and shared memory ----------------------===//

#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

/// The coordinates of box number `box`, given those of the first.
static SmallVector<Value> getBox(TensorMapType map, Vals first, uint64_t box) {
  first[0] = first[0] + box * map.getBox().columns;
  return unwrap(first);
}

void Translator::lower(TmaLoadOp op) {
  SharedTile tile =
      getTile(op.getTile()).moved(get(op.getRow()), get(op.getColumn()));
  Value peers = op.getPeers() ? get(op.getPeers()).to(e.getI16Type()) : Value();
  Value hint = op.getOnce() ? gpu.getEvictFirstPolicy() : Value();
  for (uint64_t box = 0; box < op.getBoxes(); ++box) {
    Val to = advance(tile.base,
                     box * tile.type.countLines() * tile.type.getSwizzle());
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        e, gpu.inCluster(to), get(op.getMap()),
        getBox(op.getMap().getType(), get(op.getCoordinates()), box),
        get(op.getBarrier()), ValueRange(), peers, hint,
        NVVM::TMALoadMode::TILE,
        /*isCTAOnly=*/false, NVVM::CTAGroupKindAttr(), Value());
  }
}

void Translator::lower(TmaPrefetchOp op) {
  Val map = get(op.getMap());
  if (op.getCoordinates().empty()) {
    NVVM::PrefetchOp::create(e, {}, {}, map, Value(), /*tensormap=*/true);
    return;
  }
  for (uint64_t box = 0; box < op.getBoxes(); ++box)
    NVVM::CpAsyncBulkTensorPrefetchOp::create(
        e, map, getBox(op.getMap().getType(), get(op.getCoordinates()), box),
        ValueRange(), NVVM::TMALoadMode::TILE, Value());
}

void Translator::lower(TmaStoreOp op) {
  gpu.fenceSharedMemory();
  gpu.syncWarp();
  e.when(equal(gpu.lane, 0), [&] {
    OperandRange coordinates = op.getCoordinates();
    for (auto [tile, map] : llvm::zip(op.getTiles(), op.getMaps())) {
      int64_t rank = cast<TensorMapType>(map.getType()).getRank();
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
          e, get(map), get(tile), unwrap(get(coordinates.take_front(rank))),
          Value(), NVVM::TMAStoreMode::TILE, Value());
      coordinates = coordinates.drop_front(rank);
    }
    NVVM::CpAsyncBulkCommitGroupOp::create(e);
  });
}

void Translator::lower(AwaitStoresOp op) {
  e.when(equal(gpu.lane, 0), [&] {
    NVVM::CpAsyncBulkWaitGroupOp::create(e, op.getPending(), e.getUnitAttr());
  });
  gpu.syncWarp();
}

//===----------------------------------------------------------------------===//
// Loaders
//===----------------------------------------------------------------------===//

void Translator::lower(LoaderOp op) {
  Loader::Operands operands{
      getView(op.getView()),
      get(op.getRow()),
      get(op.getColumn()),
      op.getIndices() ? &getView(op.getIndices()) : nullptr,
      get(op.getLast()),
      llvm::map_to_vector<0>(op.getModifiers(), [&](Value modifier) -> Operand {
        auto table = dyn_cast<PointerType>(modifier.getType());
        if (!table)
          return getView(modifier).asFactor(op.getDown()).operand;
        return {.access =
                    AccessAttr::get(table.getElement(), {0, 0, 0}, 1).asTable(),
                .base = get(modifier)};
      })};
  loaders[op] = std::make_unique<Loader>(gpu, op, operands);
}

void Translator::lower(CopyOp op) {
  Val step = get(op.getStep());
  getLoader(op.getLoader())
      .copy(step, step < get(op.getSteps()), getTile(op.getTile()));
}

void Translator::lower(CommitCopiesOp) {
  NVVM::CpAsyncCommitGroupOp::create(e);
}

void Translator::lower(AwaitCopiesOp op) {
  NVVM::CpAsyncWaitGroupOp::create(e, op.getPending());
}

void Translator::lower(SettleOp op) {
  getLoader(op.getLoader()).settle(getTile(op.getTile()));
}

void Translator::lower(FetchOp op) {
  Val step = get(op.getStep());
  set(op, getLoader(op.getLoader()).fetch(step, step < get(op.getSteps())));
}

void Translator::lower(DeliverOp op) {
  getLoader(op.getLoader())
      .deliver(getAll(op.getCargo()), getTile(op.getTile()));
  publish(op.getTile());
}

} // namespace mlir::bmm::tile
