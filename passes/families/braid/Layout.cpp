//===- Layout.cpp - The tiles and registers of a braid's kernel -----------===//

#include "passes/families/braid/Layout.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

BraidLayout::BraidLayout(const KernelTraits &traits, const Schedule &schedule)
    : hopper(schedule.family == Family::WgmmaBraid),
      warps(schedule.workers.m * (hopper ? 4 : 1)),
      rows(schedule.tile.m / schedule.workers.m) {
  addTiles(traits, schedule.tile);
  countNeeded(traits, schedule.tile);

  bool movesRegisters = hopper && warps > 4;
  threads = (warps + (movesRegisters ? 4 : hopper)) * kWarpSize;
  auto &[own, kept] = registers;
  own = countRegisters(threads);
  if (movesRegisters) {
    kept = warps == 8 ? 40 : 32;
    own += (own - kept) * 4 / warps / 8 * 8;
  }

  // As much as fits: the next job's queries, and wide chunks.
  KernelTraits epilogue = traits;
  epilogue.inputs.clear();
  for (unsigned input : traits.chain->laterInputs.set_bits())
    epilogue.inputs.push_back(traits.inputs[input]);
  int64_t room = Target::get("sm_90a").sharedBytes;
  for (auto [stages, columns] :
       {std::pair(2, 64), {2, 32}, {2, 16}, {1, 64}, {1, 32}, {1, 16}}) {
    queryStages = hopper ? stages : 1;
    chunks = ChunkLayout(epilogue, std::gcd(schedule.tile.n, columns),
                         /*spareRegisters=*/64, hopper);
    place(schedule);
    if (sharedBytes <= room)
      break;
  }

  constexpr int64_t kMaxResident = 4;
  while (!movesRegisters && resident < kMaxResident &&
         countRegisters(threads * (resident + 1)) >= needed &&
         (resident + 1) * (sharedBytes + kPage) <= room + kPage)
    own = countRegisters(threads * ++resident);
  overlaps =
      needed + std::ssize(traits.chain->braid->values) * schedule.tile.k / 4 <=
      own;
}

void BraidLayout::addTiles(const KernelTraits &traits, const MNK &size) {
  const BraidFactors &braid = *traits.chain->braid;
  auto add = [&](auto &list, unsigned input, Axis down, int64_t height,
                 Axis across, int64_t width) {
    list.push_back({input, down, across, height, width,
                    traits.inputs[input].unit == down, hopper});
  };
  for (auto [lhs, rhs] : llvm::zip(braid.queries, braid.keys)) {
    int64_t own = traits.inputs[lhs].ownN,
            depth = own ? ChainLayout::pad(own) : size.n;
    add(queries, lhs, Axis::M, size.m, Axis::N, depth);
    add(streamed, rhs, Axis::N, depth, Axis::K, size.k);
    terms += depth;
  }
  for (unsigned values : braid.values) {
    // Keys need zeros past N, and values past K. Only TMA gives both.
    size_t place = find(values);
    if (place == streamed.size() || (!hopper && traits.shortestRow != size.n)) {
      place = streamed.size();
      add(streamed, values, Axis::K, size.k, Axis::N, size.n);
    }
    valueTiles.push_back(place);
    terms += size.n;
  }
  streamedFactors = streamed.size();
  for (const Tile &tile : streamed)
    keyBytes += 2 * tile.height * tile.width / size.k;

  for (unsigned number : traits.chain->scoreInputs.set_bits()) {
    const OperandTraits &input = traits.inputs[number];
    if (!hopper || !input.followsK || input.iota)
      continue;
    if (!input.followsM && input.bytes == 4)
      lines.push_back(number);
    else if (input.followsM && input.mapped && input.half && input.unit)
      add(streamed, number, Axis::M, size.m, Axis::K, size.k);
  }
}

/// A thread has half a value for each column of each 16 rows of its warp: the
/// sums, the scores, and what the weights read from global memory.
void BraidLayout::countNeeded(const KernelTraits &traits, const MNK &size) {
  const BraidFactors &braid = *traits.chain->braid;
  int64_t sums = std::ssize(braid.values),
          bytes = 4 * sums * size.n +
                  4 * std::max(sums, std::ssize(braid.keys)) * size.k;
  for (unsigned number : traits.chain->scoreInputs.set_bits()) {
    const OperandTraits &input = traits.inputs[number];
    if (!input.followsK || input.iota || llvm::is_contained(lines, number))
      continue;
    bool packed = input.vector > 1 && input.unit == Axis::K;
    bytes += find(number) < streamed.size()
                 ? size.k
                 : std::max<int64_t>(input.bytes, packed ? 2 : 4) * size.k /
                       (input.followsM ? 1 : 2);
  }
  accumulators = sums * size.m * size.n / (warps * kWarpSize);
  needed = size.m / warps / 16 * (bytes / 8 + 32) + (hopper ? 4 : 32);
}

void BraidLayout::place(const Schedule &schedule) {
  auto sum = [&](ArrayRef<Tile> tiles, int64_t more) {
    int64_t bytes = 0, unit = hopper ? kPage : 16;
    for (const Tile &tile : tiles)
      bytes += int64_t(llvm::alignTo(tile.getBytes(), unit));
    return bytes + int64_t(llvm::alignTo(more, unit));
  };
  // A page after the queries describes their job.
  stageOffset = queryStages * sum(queries, hopper);
  int64_t end = stageOffset +
                schedule.stages *
                    sum(streamed, 4 * std::ssize(lines) * schedule.tile.k),
          staging = warps * chunks.bytesPerWarp;
  // A block with one job is done with its tiles when it stores.
  stagingOffset = hopper ? end : 0;
  barrierOffset = std::max(end, stagingOffset + staging);
  sharedBytes =
      barrierOffset +
      (hopper ? 2 * (queryStages + schedule.stages) * kBarrierBytes : 0);
}
