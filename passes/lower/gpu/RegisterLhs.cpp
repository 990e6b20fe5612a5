//===- RegisterLhs.cpp - An 8-bit lhs for 16-bit wgmma --------------------===//

#include "passes/lower/gpu/RegisterLhs.h"

#include "passes/lower/Epilogue.h"
#include "passes/lower/Memory.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

RegisterLhs::RegisterLhs(Gpu &gpu, const WgmmaLayout &layout,
                         const Coord &origin, Val first)
    : gpu(gpu), e(gpu.e), layout(layout),
      reader(gpu.kernel, 0, Axis::K, 2 * kPairs),
      depth(gpu.kernel.size(Axis::K) - along(origin, Axis::K)) {
  for (int64_t block = 0; block < layout.rowBlocks; ++block)
    for (int64_t half : {0, 8}) {
      Val row = first + gpu.warp % 4 * 16 + gpu.lane / 4 +
                (block * WgmmaLayout::kRows + half);
      rows.emplace_back(row, reader.loadModifiers(origin.moved(Axis::M, row),
                                                  /*insideK=*/true));
    }
}

Val RegisterLhs::loadRow(Val tile, Val row) const {
  // TMA's swizzle XORs the number of a 16-byte unit with half that of its row.
  Val start = advance(tile, row * layout.slabs[0].rowBytes + gpu.lane % 4 * 2);
  Vals loaded;
  for (int64_t pair = 0; pair < kPairs; ++pair)
    loaded.push_back(bmm::load(
        advance(start, ((gpu.lane / 8) ^ (pair / 2)) * 16 + pair % 2 * 8),
        e.getI16Type()));
  Val bytes = e.emit<LLVM::BitcastOp>(
      VectorType::get(2 * kPairs, e.getI8Type()), concat(loaded));
  return joinPieces(gpu.kernel.factors[0], bytes, 2 * kPairs);
}

/// TMA fills what lies past K's end with zeros, but a prologue may change them.
Vals RegisterLhs::maskTail(Val left) const {
  Val own = left.to(e.getI32Type()) - gpu.lane % 4 * 2;
  Vals masked;
  for (auto [index, pair] : llvm::enumerate(pairs)) {
    Val inside = own - int64_t(index) % kPairs * 8;
    masked.push_back(
        pair & select(inside > 0, select(inside > 1, e.i32(-1), 0xffff), 0));
  }
  return masked;
}

void RegisterLhs::load(Val tile, Val step) {
  pairs.clear();
  for (int64_t copy = 0; copy < layout.slabs[0].copies; ++copy)
    for (const auto &[row, modifiers] : rows) {
      Val run = reader.convert(
          loadRow(advance(tile, copy * layout.slabs[0].getBytes()), row),
          modifiers);
      for (int64_t pair = 0; pair < kPairs; ++pair)
        pairs.push_back(
            e.emit<LLVM::BitcastOp>(e.getI32Type(), slice(run, 2 * pair, 2)));
    }
  // Pinned, so that they are complete before the fence.
  auto pinAll = [](const Vals &values) {
    return llvm::map_to_vector(values, [](Val value) { return pin(value)[0]; });
  };
  pairs = pinAll(pairs);
  if (!gpu.kernel.traits.hasPrologue)
    return;
  int64_t length = gpu.kernel.schedule.tile.k;
  Val left = depth - step.to(depth.getType()) * length;
  pairs = e.branch(
      left < length, [&] { return pinAll(maskTail(left)); },
      [&] { return pairs; });
}

// The nvvm dialect's wgmma takes both factors from shared memory.
Val RegisterLhs::multiply(int64_t block, int64_t k, Val sums,
                          Val rhsDescriptor) const {
  auto count =
      int64_t(cast<LLVM::LLVMStructType>(sums.getType()).getBody().size());
  Vals operands;
  std::string names, results, inputs;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(e.emit<LLVM::ExtractValueOp>(sums, i));
    names += llvm::formatv("{0}${1}", i ? ", " : "", i);
    results += "=f,";
    inputs += llvm::formatv("{0},", i);
  }
  for (int64_t pair : {2 * k, 2 * k + 1})
    for (int64_t row : {2 * block, 2 * block + 1})
      operands.push_back(pairs[row * kPairs + pair]);
  operands.push_back(rhsDescriptor);
  int64_t next = 2 * count;
  std::string instruction = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, {{${3}, "
      "${4}, ${5}, ${6}}, ${7}, 1, 1, 1, {8};",
      2 * count, gpu.kernel.getFactorType(), names, next, next + 1, next + 2,
      next + 3, next + 4, int(!gpu.kernel.traits.isKMajor(1)));
  return e.assemble(instruction, results + inputs + "r,r,r,r,l", operands,
                    sums.getType());
}
