//===- Sweep.cpp - Asking for memory before it is needed ------------------===//

#include "passes/lower/cpu/Sweep.h"

#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using cpu::Sweep;

constexpr int64_t kPageBytes = 4096, kLineBytes = 64;

Val Sweep::getLead(const Operand &operand, int64_t together) const {
  Val page = kernel.index(kPageBytes / getByteWidth(operand.getStoredType()));
  // LLVM takes a division out of a loop only if it cannot be one by 0.
  Val lines = page / (length | 1) + together, count = kernel.size(outer);
  // After a few lines, the sweep goes on beside the first, or in the next
  // matrix.
  ArrayRef<Val> batch = ArrayRef(operand.strides).drop_back(3);
  Val next = batch.empty()
                 ? length
                 : select(length < kernel.size(inner), length, batch.back());
  Val lead = select(count < lines * 2, (lines / (count | 1) + 1) * next,
                    lines * along(operand.strides, outer));
  return select(length < page, lead, page);
}

void Sweep::prefetch(ArrayRef<Operand> operands, const Coord &at,
                     int64_t width) const {
  auto moves = [&](const Operand &operand) { return operand.follows(outer); };
  bool hasLines = llvm::any_of(
      llvm::concat<Operand>(kernel.factors, kernel.outputs), moves);
  for (const Operand &operand : operands) {
    if (!operand.base || operand.access.getIndexed() ||
        !operand.isUnit(inner) || (hasLines && !moves(operand)))
      continue;
    Type type = operand.getStoredType();
    Val first = advance(operand.getAddress(at), getLead(operand), type);
    for (int64_t byte = 0; byte < width * getByteWidth(type);
         byte += kLineBytes)
      cpu::prefetch(advance(first, byte), Cache::L1);
  }
}
