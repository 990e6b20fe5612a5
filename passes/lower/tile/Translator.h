//===- Translator.h - From a tile kernel to the code of a thread ----------===//
//
// One walk over the kernel. Each value stands for a list of values of one
// thread: a fragment for its runs, and pending sums for a struct for each 64
// rows. A view or a loader is kept as the object that emits its accesses.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_TILE_TRANSLATOR_H
#define BMM_PASSES_LOWER_TILE_TRANSLATOR_H

#include "passes/lower/tile/Loader.h"

namespace mlir::bmm::tile {

class Translator {
public:
  /// Fills `function` from a kernel that has been expanded.
  static void translate(KernelOp kernel, LLVM::LLVMFuncOp function);

private:
  Translator(KernelOp kernel, const Routine &routine);

  void lowerBlock(Block &block);
  void lowerAny(Operation *op);

  // In Control.cpp.
  void lower(scf::ForOp op);
  void lower(scf::IfOp op);
  void lower(RoleOp op);
  void lower(ElectOp op);
  void lower(PositionOp op);

  // In Waits.cpp.
  void lower(SyncOp op);
  void lower(MeetOp op);
  void lower(ClusterArriveOp op);
  void lower(ClusterAwaitOp op);
  void lower(AwaitPredecessorOp op);
  void lower(InitBarriersOp op);
  void lower(BarrierOp op);
  void lower(ArriveOp op);
  void lower(AwaitPhaseOp op);

  // In GlobalMemory.cpp.
  void lower(IntegersOp op);
  void lower(ViewOp op);
  void lower(LoadOp op);
  void lower(RequestOp op);
  void lower(ReceiveOp op);
  void lower(StoreOp op);
  void lower(PrefetchOp op);

  // In Relays.cpp.
  void lower(HandOnOp op);
  void lower(TakeOverOp op);

  // In SharedMemory.cpp.
  void lower(SharedOp op);
  void lower(ReadOp op);
  void readRemapped(ReadOp op);
  void lower(WriteOp op);
  void write(WriteOp op);
  void publish(TypedValue<SharedType> tile);
  void lower(PutOp op);
  void lower(GetOp op);
  void lower(AnchorOp op);

  // In Groups.cpp.
  void lower(CutOp op);

  // In Copies.cpp.
  void lower(TmaLoadOp op);
  void lower(TmaPrefetchOp op);
  void lower(TmaStoreOp op);
  void lower(AwaitStoresOp op);
  void lower(LoaderOp op);
  void lower(CopyOp op);
  void lower(CommitCopiesOp op);
  void lower(AwaitCopiesOp op);
  void lower(SettleOp op);
  void lower(FetchOp op);
  void lower(DeliverOp op);

  // In Fragments.cpp.
  void lower(SplatOp op);
  void lower(IotaOp op);
  void lower(MapOp op);
  void lower(MaskOp op);
  void lower(ReduceOp op);
  void lower(ExtremeOp op);
  void lower(PinOp op);
  void lower(SliceOp op);
  void lower(JoinOp op);

  // In Dots.cpp.
  void lower(DotOp op);
  void lower(DotRowsOp op);

  // In Wgmma.cpp.
  void lower(BeginOp op);
  void lower(DotAsyncOp op);
  void lower(WaitOp op);

  /// Null for a null `value`.
  Val get(Value value) const { return value ? values.at(value)[0] : Val(); }
  Vals get(ValueRange scalars) const {
    return llvm::map_to_vector(scalars,
                               [&](Value value) { return get(value); });
  }
  Vals getAll(Value value) const { return values.at(value); }
  SharedTile getTile(Value tile) const {
    return {cast<SharedType>(tile.getType()), get(tile)};
  }
  const View &getView(Value view) const { return *views.at(view); }
  Loader &getLoader(Value loader) const { return *loaders.at(loader); }
  void set(Value value, Vals lowered) { values[value] = std::move(lowered); }
  void set(Value value, Val lowered) { values[value] = {lowered}; }

  /// What a loop or a branch carries for `sources`, and the reverse.
  Vals pack(ValueRange sources) const;
  void unpack(ValueRange targets, ValueRange like, ArrayRef<Val> packed);

  Gpu gpu;
  Emitter &e;
  DenseMap<Value, Vals> values;
  DenseMap<Value, std::unique_ptr<View>> views;
  DenseMap<Value, std::unique_ptr<Loader>> loaders;
};

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_TRANSLATOR_H
