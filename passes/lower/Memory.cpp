//===- Memory.cpp - Reading and writing operands --------------------------===//

#include "passes/lower/Memory.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/lower/Remapped.h"
#include "passes/lower/Unaligned.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

int64_t bmm::getPieceWidth(const Loops &loops, const Operand &operand,
                           Axis axis, int64_t width) {
  if (!operand.getDigits(axis).empty())
    return RemappedRun(loops, operand, axis, width).getWidth();
  if (!operand.isUnit(axis))
    return 1;
  // A CPU needs no alignment, and has masks for the tail.
  return loops.target.isGpu() ? std::gcd(width, operand.access.getVector())
                              : width;
}

static Type getPieceType(const Operand &operand, int64_t width) {
  Type element = operand.getStoredType();
  return width == 1 ? element : VectorType::get(width, element);
}

/// The elements from `at` to the end of `axis`; null if a whole run is there.
static Val countLeft(const Loops &loops, const Coord &at, Axis axis) {
  return loops.isWithinBounds(axis) ? Val()
                                    : loops.size(axis) - along(at, axis);
}

Vals bmm::loadPieces(const Loops &loops, const Operand &operand,
                     const Coord &at, Axis axis, int64_t width, bool insideK) {
  if (operand.access.getIndexed())
    return {};
  if (!operand.getDigits(axis).empty())
    return RemappedRun(loops, operand, axis, width).load(at, insideK);
  int64_t piece = getPieceWidth(loops, operand, axis, width);
  bool masked = piece > 1 && !loops.target.isGpu();
  Type type = getPieceType(operand, piece);
  Vals pieces;
  for (int64_t i = 0; i < (operand.follows(axis) ? width : 1); i += piece) {
    Coord from = at.moved(axis, i);
    for (Axis clamped : {Axis::M, Axis::N, Axis::K})
      if (operand.follows(clamped) && !loops.isWithinBounds(clamped) &&
          !(clamped == Axis::K && insideK))
        along(from, clamped) =
            min(along(from, clamped),
                (loops.size(clamped) - 1) &
                    -(clamped == axis && !masked ? piece : 1));
    if (operand.first) {
      Val value = operand.first + operand.getOffset(from);
      pieces.push_back(piece == 1 ? value : countFrom(value, piece));
      continue;
    }
    Val address = operand.getAddress(from);
    if (masked)
      pieces.push_back(loadFirst(address, operand.getStoredType(), piece,
                                 countLeft(loops, from, axis)));
    else
      pieces.push_back(loops.target.isGpu() ? load(address, type)
                                            : loadScalar(address, type));
  }
  return pieces;
}

Val bmm::joinPieces(Type element, ArrayRef<Val> pieces, int64_t width) {
  if (pieces.empty())
    return {};
  bool repeated = pieces.size() == 1 && pieces[0].getWidth() == 1;
  Val run = repeated ? splat(pieces[0][0], width) : concat(pieces);
  return element.isInteger(1) ? unequal(run, 0) : run;
}

Val bmm::takeRun(const Loops &loops, const Operand &operand, Axis axis,
                 int64_t width, ArrayRef<Val> &pieces) {
  if (operand.access.getIndexed())
    return {};
  if (!operand.getDigits(axis).empty())
    return RemappedRun(loops, operand, axis, width).take(pieces);
  size_t count = operand.follows(axis)
                     ? width / getPieceWidth(loops, operand, axis, width)
                     : 1;
  Val run =
      joinPieces(operand.access.getElement(), pieces.take_front(count), width);
  pieces = pieces.drop_front(count);
  return run;
}

Val bmm::toStored(Val run) {
  return run.getElementType().isInteger(1)
             ? run.to(run.emitter().getI8Type()) & 1
             : run;
}

void bmm::storeRun(const Loops &loops, const Operand &operand, const Coord &at,
                   Axis axis, Val run) {
  Emitter &e = loops.e;
  run = toStored(run);
  int64_t piece = getPieceWidth(loops, operand, axis, run.getWidth());
  for (int64_t i = 0; i < run.getWidth(); i += piece) {
    Coord to = at.moved(axis, i);
    Val value = piece == 1 ? run[i] : slice(run, i, piece);
    Val address = operand.getAddress(to);
    e.when(loops.isInside(to), [&] {
      if (piece == 1 || loops.target.isGpu())
        return store(address, value);
      storeFirst(address, value, countLeft(loops, to, axis));
    });
  }
}

/// Two at a time. LLVM would split the pairs that are widened again, and the
/// conversion of a single value runs at a quarter of the rate.
static Val packToBF16(Val vector) {
  Emitter &e = vector.emitter();
  int64_t width = vector.getWidth();
  Vals pairs;
  for (int64_t i = 0; i < width; i += 2)
    pairs.push_back(e.callIntrinsic(
        "llvm.nvvm.ff2bf16x2.rn", VectorType::get(2, e.getBF16Type()),
        {vector[std::min(i + 1, width - 1)], vector[i]}));
  return slice(concat(pairs), 0, width);
}

Val bmm::widenFp8(Val bits, Type type) {
  // An e5m2 is the upper half of an f16. An e4m3 is an f16's fraction and the
  // low end of its exponent, whose bias is 8 less; and it has NaN but no
  // infinity.
  Emitter &e = bits.emitter();
  Val wide = bits.to(e.getI16Type());
  if (isa<Float8E5M2Type>(type))
    return (wide << 8).bitcast(e.getF16Type()).to(e.getF32Type());
  Val value =
      ((wide << 7) & ~0x4000).bitcast(e.getF16Type()).to(e.getF32Type()) * 256;
  return select(unequal(wide & 0x7f, 0x7f), value,
                std::numeric_limits<double>::quiet_NaN());
}

/// Two at a time. The instruction saturates, so what is too large is first made
/// NaN.
static Val packToE4M3(Val floats) {
  Emitter &e = floats.emitter();
  floats = select(e.emit<math::AbsFOp>(floats) > 464, floats.like(NAN), floats);
  int64_t width = floats.getWidth();
  Vals pairs;
  for (int64_t i = 0; i < width; i += 2)
    pairs.push_back(e.emit<LLVM::BitcastOp>(
        VectorType::get(2, e.getI8Type()),
        e.callIntrinsic("llvm.nvvm.ff.to.e4m3x2.rn", e.getI16Type(),
                        {floats[std::min(i + 1, width - 1)], floats[i]})));
  return slice(concat(pairs), 0, width);
}

Val bmm::narrowFp8(const Target &target, Val floats, Type type) {
  Emitter &e = floats.emitter();
  bool isE5M2 = isa<Float8E5M2Type>(type);
  if (!isE5M2 && target.hasWgmma)
    return packToE4M3(floats);
  int64_t dropped = isE5M2 ? 21 : 20, bias = isE5M2 ? 15 : 7,
          tooLarge = isE5M2 ? 0x7c : 0x7f;
  Val size = e.emit<math::AbsFOp>(floats), bits = size.bitcast(e.getI32Type());
  Val normal = (bits + ((bits >> dropped) & 1) +
                ((1 << (dropped - 1)) - 1 - ((127 - bias) << 23))) >>
               dropped;
  // Beside this number, the last place of an f32 is that of a subnormal.
  Val large = size.like(std::ldexp(1.0, int(1 - bias + dropped)));
  Val subnormal =
      (size + large).bitcast(e.getI32Type()) - large.bitcast(e.getI32Type());
  Val result = select(size < std::ldexp(1.0, int(1 - bias)), subnormal,
                      min(normal, tooLarge));
  return (select(equal(size, size), result, 0x7f) |
          ((floats.bitcast(e.getI32Type()) >> 24) & 0x80))
      .to(e.getI8Type());
}

Val bmm::widenInt8(const Target &target, Val bytes) {
  Emitter &e = bytes.emitter();
  if (!target.isGpu() || bytes.getWidth() % 4)
    return e.emit<arith::SIToFPOp>(
        VectorType::get(bytes.getWidth(), e.getF32Type()), bytes);
  // The conversion runs at an eighth of an addition's rate. So each byte, plus
  // 128, becomes the last one of 2^23 instead.
  Vals values;
  for (int64_t first = 0; first < bytes.getWidth(); first += 4) {
    Val word = e.emit<LLVM::BitcastOp>(e.getI32Type(), slice(bytes, first, 4)) ^
               e.i32(int32_t(0x80808080));
    for (int64_t i = 0; i < 4; ++i)
      values.push_back(
          e.callIntrinsic("llvm.nvvm.prmt", e.getI32Type(),
                          {word, e.i32(0x4b000000), e.i32(0x7440 + i)}));
  }
  return concat(values).bitcast(e.getF32Type()) - (0x1p23 + 128);
}

Val bmm::widenBytes(const Target &target, Val run, Type element, Type sum) {
  return isFp8(element) ? widenFp8(run, element)
         : element.isInteger(8) && !sum.isInteger()
             ? widenInt8(target, run).to(sum)
             : run;
}

Val bmm::convertFloat(const Target &target, Val value, Type element) {
  Emitter &e = value.emitter();
  if (value.getElementType() == element)
    return value;
  // As in PyTorch, the way to and from a 16-bit type leads through f32.
  if (isHalf(element) || isHalf(value.getElementType()))
    value = value.to(e.getF32Type());
  if (element.isBF16() && target.hasMma())
    return packToBF16(value);
  if (!element.isBF16() || target.isGpu())
    return value.to(element);

  // x86 would call a library for this, or flush subnormals.
  Val bits = value.bitcast(e.getI32Type());
  Val rounded = (bits + ((bits >> 16) & 1) + 0x7fff) >> 16;
  return select(equal(value, value), rounded, 0x7fc0)
      .to(e.getI16Type())
      .bitcast(element);
}
