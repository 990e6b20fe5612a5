//===- Resources.cpp - Threads, registers and shared memory ---------------===//

#include "passes/schedule/Resources.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

OperandTraits::OperandTraits(AccessAttr access)
    : bytes(getByteWidth(access.getElement())), vector(access.getVector()),
      terms(access.getTerms()),
      half(isHalf(access.getAs() ? access.getAs() : access.getElement())),
      followsM(along(access.getStrides(), Axis::M) != 0),
      followsN(along(access.getStrides(), Axis::N) != 0),
      copies(access.getSiblings() + 1), converted(access.getAs()),
      fold(access.getFold()) {
  for (Axis axis : {Axis::M, Axis::N, Axis::K})
    if (along(access.getStrides(), axis) == 1)
      unit = axis;
}

KernelTraits::KernelTraits(const Problem &problem)
    : batchRank(problem.getBatchRank()), hasPrologue(problem.prologue),
      modifiersFollowK(llvm::any_of(problem.modifiers,
                                    [](const Problem::Operand &modifier) {
                                      return along(modifier.strides, Axis::K) !=
                                             0;
                                    })),
      rowwise(problem.rowwise),
      shortestRow(getConstant(along(problem.sizes, Axis::N)).value_or(0)),
      longestRow(getConstant(along(problem.sizes, Axis::N))),
      skew(problem.getSkew()) {
  setFactors(
      llvm::map_to_vector(problem.factors, [&](const Problem::Operand &factor) {
        return problem.getAccess(factor);
      }));
  for (auto [list, operands] :
       {std::pair(&inputs, &problem.inputs), {&outputs, &problem.outputs}})
    for (const Problem::Operand &operand : *operands)
      list->emplace_back(problem.getAccess(operand));
}

KernelTraits::KernelTraits(KernelOp kernel)
    : batchRank(kernel.getSizes().size() - 3),
      hasPrologue(!kernel.getPrologue().empty()),
      modifiersFollowK(
          llvm::any_of(kernel.getModifiers().getAsRange<AccessAttr>(),
                       [](AccessAttr modifier) {
                         return along(modifier.getStrides(), Axis::K) != 0;
                       })),
      rowwise(!kernel.getBody()->getOps<AcrossOp>().empty()),
      shortestRow(int64_t(kernel.getAtLeast())), skew(kernel.getSkew()) {
  if (Schedule schedule = kernel.getSchedule().getValue(); kernel.getOneStep())
    longestRow = schedule.tile.n * schedule.cluster.n - (skew - 1);
  setFactors(llvm::to_vector(kernel.getFactors().getAsRange<AccessAttr>()));
  for (auto [list, accesses] : {std::pair(&inputs, kernel.getInputs()),
                                {&outputs, kernel.getOutputs()}})
    for (auto access : accesses.getAsRange<AccessAttr>())
      list->emplace_back(access);
}

void KernelTraits::setFactors(ArrayRef<AccessAttr> accesses) {
  for (AccessAttr access : accesses) {
    factors.emplace_back(access);
    sumBytes =
        (access.getAs() ? access.getAs() : access.getElement()).isF64() ? 8 : 4;
  }
  if (hasPrologue || accesses.size() != 2)
    return;
  if (isFp8(accesses[0].getElement()) && isFp8(accesses[1].getElement()) &&
      sumBytes == 4)
    narrow = Narrow::Float;
  if (accesses[0].getElement().isInteger(8) &&
      accesses[1].getElement().isInteger(8))
    narrow = Narrow::Integer;
}

ExchangeLayout::ExchangeLayout(const KernelTraits &traits,
                               const Schedule &schedule)
    : axis(traits.outputs[0].unit == Axis::M ? Axis::M : Axis::N),
      rows(axis == Axis::N ? schedule.tile.m : schedule.tile.n),
      columns(axis == Axis::N ? schedule.tile.n : schedule.tile.m),
      pitch(columns + (axis == Axis::N ? 2 : 1) * kRun),
      slotOffset(rows * pitch * traits.getSumBytes() * traits.countProducts()),
      bytes(schedule.cluster.k > 1 ? slotOffset + 256 * traits.getSumBytes()
                                   : 0) {}

ChunkLayout::ChunkLayout(const KernelTraits &traits, int64_t warpColumns,
                         int64_t spareRegisters, bool hasTma) {
  // A thread holds half a value for each column: the sum, the outputs, and each
  // input twice, as the next chunk's are loaded ahead.
  auto getRegisters = [&] {
    int64_t bytes = 4 * traits.countProducts();
    for (const OperandTraits &input : traits.inputs)
      if (input.followsN)
        bytes += (input.vector > 1 && input.unit == Axis::N
                      ? std::max<int64_t>(input.bytes, 2)
                      : std::max<int64_t>(input.bytes, 4)) *
                 (input.followsM ? 2 : 1);
    for (const OperandTraits &output : traits.outputs)
      bytes += output.fold ? 0 : output.bytes;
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
      columns(schedule.tile.n / schedule.workers.n),
      convertsLhs(traits.factors[0].converted &&
                  traits.narrow == KernelTraits::Narrow::None) {
  accumulators = rowBlocks * columns / 2 * traits.countProducts();
  held = accumulators;
  // fp8 instructions keep too few bits, so each block of each step is summed
  // apart.
  if (traits.narrow == KernelTraits::Narrow::Float)
    held += accumulators / (rowBlocks * traits.factors[0].copies);
  if (convertsLhs)
    held += 20 * rowBlocks * traits.factors[0].copies;
  // With two consumers a thread starts with 168 registers, and can get 232.
  movesRegisters = consumers == 2 && held > 64;
  threads = consumers * kWarpgroupSize +
            (movesRegisters ? kWarpgroupSize : kWarpSize);

  for (unsigned factor : {0, 1}) {
    int64_t extent = factor ? schedule.tile.n : schedule.tile.m;
    int64_t sharers = factor ? schedule.cluster.m : schedule.cluster.n;
    int64_t width = std::gcd(factor ? columns : kRows, kRowBytes / 2);
    slabs[factor] =
        traits.isKMajor(factor)
            ? Slabs{schedule.tile.k * traits.factors[factor].bytes, extent, 1,
                    sharers, traits.factors[factor].copies}
            : Slabs{width * 2, schedule.tile.k, extent / width, sharers,
                    traits.factors[factor].copies};
  }
  stageBytes = slabs[0].getBytes() * slabs[0].copies +
               slabs[1].getBytes() * slabs[1].copies;

  int64_t registers = consumers == 2 && !movesRegisters ? 168 : 232;
  chunks = ChunkLayout(traits, columns, registers - 24 - accumulators,
                       /*hasTma=*/true);
  if (schedule.cluster.k > 1) {
    chunks.routes.assign(chunks.routes.size(), ChunkLayout::Route::Direct);
    chunks.bytesPerWarp = 0;
  }
  backlogFits = movesRegisters && held == accumulators && !schedule.pingpong &&
                !schedule.streamK &&
                llvm::count(chunks.routes, ChunkLayout::Route::Tma) ==
                    std::ssize(traits.outputs) &&
                held + rowBlocks * columns / 4 * std::ssize(traits.outputs) <=
                    kMaxAccumulators;
  stagingOffset =
      llvm::alignTo(std::max(schedule.stages * stageBytes,
                             ExchangeLayout(traits, schedule).bytes),
                    1024);
  barrierOffset = stagingOffset + consumers * 4 * chunks.bytesPerWarp;
  sharedBytes = barrierOffset + 2 * schedule.stages * kBarrierBytes;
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
    bool skewed = mma && !source.converted && source.unit &&
                  source.vector == 1 && columns <= 256 &&
                  rows * columns >= 8 * threads;
    int64_t width = std::clamp<int64_t>(
        llvm::bit_floor(uint64_t(rows * columns / threads)), 1,
        std::min(skewed ? 8 : source.vector,
                 16 / std::min(bytes, mma ? source.bytes : bytes)));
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
                          mma ? threads / kWarpSize * chunks.bytesPerWarp : 0,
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
    sharedBytes = threads / lanesPerWarp * accumulators *
                  traits.countProducts() * traits.getSumBytes();
}

RowLayout::RowLayout(const KernelTraits &traits, const Schedule &schedule)
    : elements(schedule.tile.n / schedule.workers.n), run(1),
      warpsPerRow(llvm::divideCeilSigned(schedule.workers.n, kWarpSize)),
      skewed(traits.skew > 1 && schedule.workers.n >= kWarpSize &&
             elements % traits.skew == 0),
      oneStep(traits.longestRow &&
              *traits.longestRow + (skewed ? traits.skew - 1 : 0) <=
                  schedule.tile.n * schedule.cluster.n) {
  threads = schedule.workers.volume();
  for (const OperandTraits &operand :
       llvm::concat<const OperandTraits>(traits.inputs, traits.outputs))
    if (operand.unit == Axis::N)
      run = std::max(run, std::gcd(operand.vector, elements));
  if (skewed)
    run = traits.skew;
  pitch = run * schedule.workers.n * schedule.cluster.n;
  wholeRuns = std::min(elements / run, traits.shortestRow / pitch);
  // A thread keeps its first elements of each input that follows the row,
  // widened if they are the row's own. Scalar loads that are clamped also need
  // addresses.
  bool clamped = !skewed && 2 * wholeRuns < elements / run;
  int64_t bytes = 0, widest = 4;
  for (const OperandTraits &input : traits.inputs) {
    widest = std::max(widest, input.bytes);
    if (input.followsN)
      bytes += std::max<int64_t>(input.bytes, input.followsM ? 4 : 2) +
               (input.vector == 1 && clamped ? 4 : 0);
  }
  // Each later step holds two more runs of them. The places of many runs leave
  // no room for a skew's or a cluster's values.
  bool crowded =
      run > 1 && elements > 4 * run && (skewed || schedule.cluster.n > 1);
  int64_t held = elements + (oneStep ? 0 : std::min(elements, 2 * run)) +
                 (crowded ? elements / run : 0);
  registers = llvm::alignTo(
      held * std::max(bytes, widest) / 4 + 4 * widest + (oneStep ? 16 : 32), 8);
  blocksPerCore = std::clamp<int64_t>(65536 / (registers * threads), 1, 16);
  bufferBytes = schedule.cluster.n * threads / kWarpSize * 8;
  if (warpsPerRow > 1)
    sharedBytes = 2 * (bufferBytes + kBarrierBytes);
}

int64_t bmm::getFoldSpan(const KernelTraits &traits, const Schedule &schedule,
                         FoldAttr fold) {
  bool rows = fold.getRows();
  switch (schedule.family) {
  case Family::Wgmma:
    return rows ? ChunkLayout::kRows
                : WgmmaLayout(traits, schedule).chunks.columns;
  case Family::Mma:
    return rows ? ChunkLayout::kRows
                : TiledLayout(traits, schedule).chunks.columns;
  case Family::Simt:
    return rows ? 0 : schedule.tile.n / schedule.workers.n * 8;
  case Family::Cpu:
    return rows || schedule.tile.k > 2 || schedule.tile.n % 8
               ? 0
               : std::gcd(schedule.tile.n, 64);
  default:
    return 0;
  }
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
  case Family::Row:
    return RowLayout(traits, schedule);
  case Family::Cpu:
  case Family::Cublas:
    return {};
  }
  llvm_unreachable("unknown family");
}

void bmm::markTensorMaps(KernelOp kernel) {
  Schedule schedule = kernel.getSchedule().getValue();
  bool tma = schedule.family == Family::Wgmma;
  auto mark = [&](ArrayAttr accesses, function_ref<bool(size_t)> isMapped) {
    SmallVector<Attribute> marked;
    for (auto [index, a] : llvm::enumerate(accesses.getAsRange<AccessAttr>()))
      marked.push_back(AccessAttr::get(a.getContext(), a.getElement(),
                                       a.getStrides(), a.getVector(),
                                       a.getTerms(), a.getSiblings(), a.getAs(),
                                       a.getFold(), tma && isMapped(index)));
    return ArrayAttr::get(kernel.getContext(), marked);
  };
  kernel.setFactorsAttr(mark(kernel.getFactors(), [](size_t) { return true; }));
  kernel.setOutputsAttr(mark(kernel.getOutputs(), [&](size_t output) {
    return WgmmaLayout(KernelTraits(kernel), schedule).chunks.routes[output] ==
           ChunkLayout::Route::Tma;
  }));
}
