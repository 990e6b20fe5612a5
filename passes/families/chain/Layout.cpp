//===- Layout.cpp - The tiles and registers of a chain's kernel -----------===//

#include "passes/families/chain/Layout.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

Objection RoleRegisters::check(int64_t needed) const {
  if (needed <= consumer)
    return std::nullopt;
  return llvm::formatv("a thread would need {0} registers, but has {1}", needed,
                       consumer)
      .str();
}

Box ChainLayout::Tile::getBox() const {
  return {transposed ? rows : columns, transposed ? columns : rows,
          std::gcd(getLength(), 64), countLines()};
}

tile::SharedType ChainLayout::Tile::getType(Type element) const {
  return tile::SharedType::get(element.getContext(), {height, width, element},
                               transposed, swizzled ? 0 : getPitch(),
                               swizzled ? 2 * getBox().length : 0);
}

ChainLayout::ChainLayout(const KernelTraits &traits, const Schedule &schedule)
    : hopper(schedule.family == Family::WgmmaChain),
      warps(schedule.workers.m * (hopper ? 4 : 1)),
      rows(schedule.tile.m / schedule.workers.m) {
  const ChainTraits &chain = *traits.chain;
  auto [m, n, k] = schedule.tile;
  auto getTile = [&](unsigned input, int64_t height, int64_t width) {
    auto [down, across] = getChainAxes(chain.factors, input);
    return Tile{input,  down,  across,
                height, width, traits.inputs[input].unit == down,
                hopper};
  };
  auto getColumns = [&](unsigned input) {
    int64_t own = traits.inputs[input].ownN;
    return own ? pad(own) : n;
  };
  queries = getTile(chain.factors[0], m, getColumns(chain.factors[0]));
  keys = getTile(chain.factors[1], queries.width, k);
  values = getTile(chain.factors[2], k, getColumns(chain.factors[2]));
  endsFlush =
      hopper && chain.hasWindow && keys.transposed && !values.transposed;

  // A thread has half a value for each column of each 16 rows of its warp: the
  // sums, the scores, the rounded weights and what is added to the scores.
  int64_t bytes = 4 * values.width + (hopper ? 6 : 4) * k;
  for (unsigned number : chain.scoreInputs.set_bits()) {
    const OperandTraits &input = traits.inputs[number];
    endsFlush &= input.iota || !input.followsK;
    if (hopper && input.mapped && input.half && input.followsM &&
        input.unit == Axis::K) {
      biases.push_back(getTile(number, m, k));
      bytes += 2 * k;
    } else if (input.followsK && !input.iota) {
      bytes += (input.vector > 1 ? std::max<int64_t>(input.bytes, 2) : 4) * k /
               (input.followsM ? 1 : 2);
    }
  }
  for (unsigned input : llvm::drop_begin(chain.factors, 3)) {
    int64_t height = (tails.empty() ? values : tails.back()).width;
    tails.push_back(getTile(input, height, getColumns(input)));
    bytes = std::max({bytes, 8 * height, 2 * height + 4 * tails.back().width});
  }
  accumulators = m * n / (warps * kWarpSize);
  needed = m / warps / 16 * bytes / 8 + (hopper ? 28 : 56);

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
  for (unsigned input : chain.laterInputs.set_bits())
    epilogue.inputs.push_back(traits.inputs[input]);
  int64_t room = Target::get("sm_90a").sharedBytes;
  for (auto [stages, columns] :
       {std::pair(2, 64), {2, 32}, {1, 64}, {1, 32}, {1, 16}}) {
    queryStages = hopper ? stages : 1;
    chunks = ChunkLayout(epilogue, std::gcd(n, columns), /*spareRegisters=*/64,
                         hopper);
    place(schedule.stages);
    if (sharedBytes <= room)
      break;
  }

  constexpr int64_t kMaxResident = 4;
  while (!movesRegisters && resident < kMaxResident &&
         countRegisters(threads * (resident + 1)) >= needed &&
         (resident + 1) * (sharedBytes + kPage) <= room + kPage)
    own = countRegisters(threads * ++resident);
}

void ChainLayout::place(int64_t stages) {
  int64_t keyBytes = keys.getBytes(), staging = warps * chunks.bytesPerWarp;
  auto round = [&](int64_t bytes) {
    return int64_t(llvm::alignTo(bytes, hopper ? kPage : 16));
  };
  for (const Tile &bias : biases)
    keyBytes = round(keyBytes) + bias.getBytes();
  // A page after the queries describes their job.
  keyOffset = queryStages * round(queries.getBytes() + hopper);
  valueOffset = keyOffset + stages * round(keyBytes);
  int64_t end = valueOffset + stages * round(values.getBytes());
  // A block with one job is done with its stages when it stores.
  tailOffset = std::max(end, hopper ? 0 : staging);
  end = tailOffset;
  for (const Tile &tail : tails)
    end += queryStages * round(tail.getBytes());
  stagingOffset = hopper ? end : 0;
  barrierOffset = end + (hopper ? staging : 0);
  sharedBytes =
      barrierOffset + (hopper ? 4 * (queryStages + stages) * kBarrierBytes : 0);
}
