//===- Resources.cpp - Threads, registers and shared memory ---------------===//

#include "passes/schedule/Resources.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

OperandTraits::OperandTraits(AccessAttr access)
    : bytes(getByteWidth(access.getElement())), vector(access.getVector()),
      terms(access.getTerms()), half(isHalf(access.getElement())),
      followsM(along(access.getStrides(), Axis::M) != 0),
      followsN(along(access.getStrides(), Axis::N) != 0) {
  for (Axis axis : {Axis::M, Axis::N, Axis::K})
    if (along(access.getStrides(), axis) == 1)
      unit = axis;
}

KernelTraits::KernelTraits(const Problem &problem)
    : batchRank(problem.getBatchRank()) {
  for (auto [list, operands] : {std::pair(&factors, &problem.factors),
                                {&inputs, &problem.inputs},
                                {&outputs, &problem.outputs}})
    for (const Problem::Operand &operand : *operands)
      list->emplace_back(problem.getAccess(operand));
}

KernelTraits::KernelTraits(KernelOp kernel)
    : batchRank(kernel.getSizes().size() - 3) {
  for (auto [list, accesses] : {std::pair(&factors, kernel.getFactors()),
                                {&inputs, kernel.getInputs()},
                                {&outputs, kernel.getOutputs()}})
    for (auto access : accesses.getAsRange<AccessAttr>())
      list->emplace_back(access);
}

ExchangeLayout::ExchangeLayout(const KernelTraits &traits,
                               const Schedule &schedule)
    : axis(traits.outputs[0].unit == Axis::M ? Axis::M : Axis::N),
      rows(axis == Axis::N ? schedule.tile.m : schedule.tile.n),
      columns(axis == Axis::N ? schedule.tile.n : schedule.tile.m),
      pitch(columns + (axis == Axis::N ? 2 : 1) * kRun),
      bytes(schedule.cluster.k > 1 ? rows * pitch * traits.getSumBytes() : 0) {}

ChunkLayout::ChunkLayout(const KernelTraits &traits, int64_t warpColumns,
                         int64_t spareRegisters, bool hasTma) {
  // A thread holds half a value for each column: the sum, the outputs, and each
  // input twice, as the next chunk's are loaded ahead.
  auto getRegisters = [&] {
    int64_t bytes = 4;
    for (const OperandTraits &input : traits.inputs)
      if (input.followsN)
        bytes += (input.vector > 1 && input.unit == Axis::N
                      ? std::max<int64_t>(input.bytes, 2)
                      : std::max<int64_t>(input.bytes, 4)) *
                 (input.followsM ? 2 : 1);
    for (const OperandTraits &output : traits.outputs)
      bytes += output.bytes;
    return columns / 2 * bytes / 4;
  };
  columns = std::gcd(warpColumns, 64);
  while (columns > 8 && getRegisters() > spareRegisters)
    columns /= 2;

  for (const OperandTraits &output : traits.outputs) {
    bool staged = output.half && output.unit == Axis::N && columns >= 16;
    bool tma = hasTma && output.vector == 8 && traits.batchRank <= 3;
    routes.push_back(!staged ? Route::Direct
                     : tma   ? Route::Tma
                             : Route::Staged);
    bytesPerWarp += staged ? kBuffers * getBufferBytes() : 0;
  }
}

WgmmaLayout::WgmmaLayout(const KernelTraits &traits, const Schedule &schedule)
    : consumers(schedule.pingpong ? 2 : schedule.workers.volume()),
      rowBlocks(schedule.tile.m / schedule.workers.m / kRows),
      columns(schedule.tile.n / schedule.workers.n) {
  accumulators = rowBlocks * columns / 2;
  // With two consumers a thread starts with 168 registers, and can get 232.
  movesRegisters = consumers == 2 && accumulators > 64;
  threads = consumers * kWarpgroupSize +
            (movesRegisters ? kWarpgroupSize : kWarpSize);

  for (unsigned factor : {0, 1}) {
    int64_t extent = factor ? schedule.tile.n : schedule.tile.m;
    int64_t sharers = factor ? schedule.cluster.m : schedule.cluster.n;
    int64_t width = std::gcd(factor ? columns : kRows, kRowBytes / 2);
    slabs[factor] =
        traits.isKMajor(factor)
            ? Slabs{kRowBytes, extent, 1, sharers}
            : Slabs{width * 2, schedule.tile.k, extent / width, sharers};
  }
  stageBytes = slabs[0].getBytes() + slabs[1].getBytes();

  int64_t registers = consumers == 2 && !movesRegisters ? 168 : 232;
  chunks = ChunkLayout(traits, columns, registers - 24 - accumulators,
                       /*hasTma=*/true);
  if (schedule.cluster.k > 1) {
    chunks.routes.assign(chunks.routes.size(), ChunkLayout::Route::Direct);
    chunks.bytesPerWarp = 0;
  }
  stagingOffset =
      llvm::alignTo(std::max(schedule.stages * stageBytes,
                             ExchangeLayout(traits, schedule).bytes),
                    1024);
  barrierOffset = stagingOffset + consumers * 4 * chunks.bytesPerWarp;
  sharedBytes = barrierOffset + 2 * schedule.stages * 8;
}

TiledLayout::TiledLayout(const KernelTraits &traits, const Schedule &schedule) {
  bool mma = schedule.family == Family::Mma;
  threads = schedule.workers.volume() * (mma ? kWarpSize : 1);
  accumulators = schedule.tile.m * schedule.tile.n / threads;
  for (unsigned factor : {0, 1}) {
    // An outer product wants M and N contiguous, and reads the sum's type.
    bool kMajor = mma && traits.isKMajor(factor);
    int64_t bytes = mma ? 2 : traits.getSumBytes();
    int64_t rows = schedule.tile.k;
    int64_t columns = factor ? schedule.tile.n : schedule.tile.m;
    if (kMajor)
      std::swap(rows, columns);
    const OperandTraits &source = traits.factors[factor];
    bool skewed = mma && source.unit && source.vector == 1 && columns <= 256 &&
                  rows * columns >= 8 * threads;
    int64_t width =
        std::clamp<int64_t>(rows * columns / threads, 1,
                            std::min(skewed ? 8 : source.vector, 16 / bytes));
    tiles[factor] = {kMajor, skewed, rows, columns, bytes, columns * bytes + 16,
                     width};
  }
  stageBytes = tiles[0].getBytes() + tiles[1].getBytes();

  // Beside its sums a thread holds operands, addresses, and what it has loaded
  // but not yet stored. Wide epilogues get the whole file.
  int64_t registers = accumulators * traits.getSumBytes() / 4 + 64;
  for (unsigned factor : {0, 1})
    if (traits.factors[factor].half && !tiles[factor].skewed &&
        (!mma || traits.factors[factor].vector == 1))
      registers += 2 * tiles[factor].rows * tiles[factor].columns / threads;

  if (schedule.streamK && (mma || tiles[0].width * tiles[1].width == 1))
    registers += 16;
  registers += 8 * std::max<int64_t>(0, traits.inputs.size() +
                                            traits.outputs.size() - 3);
  blocksPerCore = std::clamp<int64_t>(65536 / (registers * threads), 1, 4);

  if (mma)
    chunks = ChunkLayout(traits, schedule.tile.n / schedule.workers.n,
                         /*spareRegisters=*/40, /*hasTma=*/false);
  sharedBytes = std::max({schedule.stages * stageBytes,
                          mma ? threads / kWarpSize * chunks.bytesPerWarp : threads * schedule.tile.n / schedule.workers.n * traits.getSumBytes(),
                          ExchangeLayout(traits, schedule).bytes});
}

StreamLayout::StreamLayout(const KernelTraits &traits, const Schedule &schedule)
    : lanesPerWarp(std::clamp<int64_t>(kWarpSize / schedule.workers.n, 1,
                                       schedule.workers.k)),
      laneGroups(schedule.workers.k / lanesPerWarp),
      patches(schedule.workers.m > 1 && schedule.workers.n > 1) {
  threads = schedule.workers.volume();
  accumulators = schedule.tile.m * schedule.tile.n * schedule.stages;
  if (laneGroups > 1)
    sharedBytes = threads / lanesPerWarp * accumulators * traits.getSumBytes();
}

Footprint bmm::getFootprint(const KernelTraits &traits,
                            const Schedule &schedule) {
  switch (schedule.family) {
  case Family::Wgmma:
    return WgmmaLayout(traits, schedule);
  case Family::Mma:
  case Family::Simt:
    return TiledLayout(traits, schedule);
  case Family::Stream:
    return StreamLayout(traits, schedule);
  case Family::Cpu:
  case Family::Cublas:
    return {};
  }
  llvm_unreachable("unknown family");
}
