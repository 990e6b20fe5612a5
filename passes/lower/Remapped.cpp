//===- Remapped.cpp - Runs whose elements repeat or skip ------------------===//

#include "passes/lower/Remapped.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/lower/Memory.h"
#include "passes/lower/Unaligned.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

RemappedRun::RemappedRun(const Loops &loops, const Operand &operand, Axis axis,
                         int64_t width)
    : loops(loops), operand(operand), axis(axis),
      digits(operand.getDigits(axis)), width(width),
      stretch(std::gcd(width, operand.access.getRemap().getRun())) {
  for (int64_t i = 0; i < stretch; ++i)
    if (!llvm::is_contained(indices, digits.at(i)))
      indices.push_back(digits.at(i));
  if (along(operand.access.getStrides(), axis) == 1 && !operand.first &&
      digits.isDenseOver(stretch))
    piece = loops.target.isGpu()
                ? std::gcd(std::ssize(indices), operand.access.getVector())
                : std::ssize(indices);
}

Val RemappedRun::locate(Coord at, bool insideK) const {
  for (Axis clamped : {Axis::M, Axis::N, Axis::K})
    if (operand.follows(clamped) && !loops.isWithinBounds(clamped) &&
        !(clamped == Axis::K && insideK))
      along(at, clamped) = min(along(at, clamped), loops.size(clamped) - 1);
  // LLVM then knows the digits that change within the stretch to be 0.
  along(at, axis) = along(at, axis) & -stretch;
  return operand.getOffset(at);
}

Vals RemappedRun::load(const Coord &at, bool insideK) const {
  Type element = operand.getStoredType();
  Vals pieces;
  for (int64_t first = 0; first < width; first += stretch) {
    Val start = locate(at.moved(axis, first), insideK);
    for (size_t i = 0; i < indices.size(); i += piece) {
      Val offset = start + along(operand.strides, axis) * indices[i];
      if (operand.first) {
        pieces.push_back(operand.first + offset);
        continue;
      }
      Val address = advance(operand.base, offset, element);
      pieces.push_back(
          loops.target.isGpu()
              ? bmm::load(address,
                          piece > 1 ? VectorType::get(piece, element) : element)
          : piece > 1 ? loadVector(address, element, piece)
                      : loadScalar(address, element));
    }
  }
  return pieces;
}

Val RemappedRun::take(ArrayRef<Val> &pieces) const {
  size_t count = width / stretch * indices.size() / piece;
  Val distinct = concat(pieces.take_front(count));
  pieces = pieces.drop_front(count);
  SmallVector<int64_t> places;
  for (int64_t i = 0; i < width; ++i)
    places.push_back(
        i / stretch * std::ssize(indices) +
        (llvm::find(indices, digits.at(i % stretch)) - indices.begin()));
  return joinPieces(operand.access.getElement(),
                    loops.e.emit<vector::ShuffleOp>(distinct, distinct, places),
                    width);
}
