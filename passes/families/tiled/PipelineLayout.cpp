//===- PipelineLayout.cpp - The stages and registers of a pipeline --------===//

#include "passes/families/tiled/Pipeline.h"

using namespace mlir;
using namespace mlir::bmm;

PipelineLayout::PipelineLayout(const KernelTraits &traits,
                               const Schedule &schedule, bool tensorCores)
    : tensorCores(tensorCores) {
  threads = schedule.workers.volume() * (tensorCores ? kWarpSize : 1);
  accumulators = schedule.tile.m * schedule.tile.n / threads;
  for (unsigned factor : {0, 1}) {
    // An outer product wants M and N contiguous, and reads the sum's type.
    bool kMajor = tensorCores && traits.isKMajor(factor);
    int64_t bytes = tensorCores ? 2 : traits.getSumBytes();
    int64_t rows = schedule.tile.k;
    int64_t columns = factor ? schedule.tile.n : schedule.tile.m;
    if (kMajor)
      std::swap(rows, columns);
    const OperandTraits &source = traits.factors[factor];
    bool skewed = tensorCores && !source.converted && source.unit &&
                  source.vector == 1 && columns <= 256 &&
                  rows * columns >= 8 * threads;
    int64_t vector = source.unit && !source.getDigits(*source.unit).empty()
                         ? source.remap.getRun()
                         : source.vector;
    int64_t width = std::clamp<int64_t>(
        llvm::bit_floor(uint64_t(rows * columns / threads)), 1,
        std::min(skewed ? 8 : vector,
                 16 / std::min(bytes, tensorCores ? source.bytes : bytes)));
    bool early = source.converted && width * source.bytes >= 8;
    tiles[factor] = {
        kMajor, skewed, early, rows, columns, bytes, columns * bytes + 16,
        width};
  }
  stageBytes = tiles[0].getBytes() + tiles[1].getBytes();

  // Beside its sums a thread holds operands, addresses, and what it has loaded
  // but not yet stored. Wide epilogues get the whole file.
  int64_t registers =
      accumulators * traits.countProducts() * traits.getSumBytes() / 4 + 64;
  for (unsigned factor : {0, 1})
    if (traits.factors[factor].converted)
      registers += 32 + tiles[factor].rows * tiles[factor].columns / threads *
                            traits.factors[factor].bytes / 2;
    else if (traits.factors[factor].half && !tiles[factor].skewed &&
             (!tensorCores || traits.factors[factor].vector == 1))
      registers += 2 * tiles[factor].rows * tiles[factor].columns / threads;

  if (traits.cut)
    registers += 8;
  if (schedule.streamK && (tensorCores || tiles[0].width * tiles[1].width == 1))
    registers += 16;
  // Two skewed factors in a loop over tiles need just over 128.
  if (schedule.streamK && tiles[0].skewed && tiles[1].skewed)
    registers += 24;
  registers += 8 * std::max<int64_t>(0, traits.inputs.size() +
                                            traits.outputs.size() - 3);
  blocksPerCore =
      std::clamp<int64_t>(kRegisterFile / (registers * threads), 1, 4);

  if (tensorCores)
    chunks = ChunkLayout(traits, schedule.tile.n / schedule.workers.n,
                         /*spareRegisters=*/40, /*hasTma=*/false);
  else
    chunks.routes.assign(traits.outputs.size(), ChunkLayout::Route::Direct);
  sharedBytes =
      std::max({schedule.stages * stageBytes,
                tensorCores ? threads / kWarpSize * chunks.bytesPerWarp : 0,
                ExchangeLayout(traits, schedule).bytes}) +
      getGroupTableBytes(traits);
}
