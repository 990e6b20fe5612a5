//===- Crew.cpp - The producer and the warpgroups of a block --------------===//

#include "passes/families/chain/Crew.h"

using namespace mlir;
using namespace mlir::bmm;

Val Crew::declare(ArrayRef<Tile> tiles, int64_t stages, int64_t offset,
                  ArrayRef<Type> more, int64_t writers) {
  auto types = llvm::map_to_vector(tiles, [&](const Tile &tile) -> Type {
    return tile.getType(kernel.inputs[tile.input].access.getElement());
  });
  llvm::append_range(types, more);
  rings.push_back(e.emit<tile::RingOp>(
      e.getType<tile::RingType>(stages, types), offset,
      e.getI64IntegerAttr(barrierOffset), writers, /*readers=*/warps));
  barrierOffset += 2 * stages * kBarrierBytes;
  return rings.back();
}

Type Crew::getJobType() const {
  int64_t numbers = ChainJob::countNumbers(kernel.traits);
  return tile::SharedType::get(e.getContext(), {1, numbers, e.getI32Type()},
                               false, numbers, 0);
}

void Crew::start(const RoleRegisters &registers, function_ref<void()> consume,
                 function_ref<void()> produce) {
  kernel.elect(warps, [&] {
    for (Operand &operand :
         llvm::concat<Operand>(kernel.inputs, kernel.outputs))
      for (Val map : operand.tensorMaps)
        kernel.create<tile::TmaPrefetchOp>(map, ValueRange());
    for (Val ring : rings)
      kernel.create<tile::InitOp>(ring);
  });
  kernel.sync(tile::Scope::Block);
  kernel.role("consumer", warps, registers.producer ? registers.consumer : 0,
              [&] {
                if (kernel.schedule.pingpong)
                  e.when(kernel.warp > warps - 5, [&] { passTurn(); });
                consume();
                if (kernel.schedule.pingpong)
                  e.when(kernel.warp < 4, [&] { takeTurn(); });
              });
  kernel.role("producer", kernel.warps - warps, registers.producer,
              [&] { e.when(equal(kernel.warp, warps), produce); });
}

void Crew::load(Val full, ArrayRef<Val> stage, ArrayRef<Tile> tiles,
                const Coord &at, bool once) {
  Val zero = e.i32(0);
  kernel.create<tile::ArriveOp>(
      full, llvm::sum_of(llvm::map_range(tiles, std::mem_fn(&Tile::getBytes))));
  for (auto [tile, to] : llvm::zip(tiles, stage)) {
    const Operand &input = kernel.inputs[tile.input];
    Box box = tile.getBox();
    kernel.create<tile::TmaLoadOp>(
        input.tensorMaps[0],
        unwrap(kernel.getCoordinates(input, at, box.inner, box.outer)), to,
        zero, zero, full, Value(), tile.getLength() / box.length, once);
  }
}

void Crew::load(Val ring, Val slot, ArrayRef<Tile> tiles, const Coord &at,
                const ChainJob *job) {
  Val full = e.emit<tile::AcquireOp>(ring, slot);
  Vals stage = kernel.create<tile::StageOp>(ring, slot);
  if (job)
    kernel.create<tile::PutOp>(unwrap(job->pack()), stage.back());
  load(full, stage, tiles, at, /*once=*/kernel.op.getPartial() && !job);
}

ChainJob Crew::readJob(Val tile) {
  return ChainJob::unpack(
      kernel, chain,
      kernel.create<tile::GetOp>(
          SmallVector<Type>(ChainJob::countNumbers(kernel.traits),
                            e.getI32Type()),
          tile));
}

void Crew::takeTurn() {
  if (kernel.schedule.pingpong)
    kernel.create<tile::MeetOp>(kernel.warp / 4 + 1, 8);
}

void Crew::passTurn() {
  if (kernel.schedule.pingpong)
    kernel.create<tile::MeetOp>((kernel.warp / 4 + 1) % (warps / 4) + 1, 8,
                                /*in_passing=*/true);
}
