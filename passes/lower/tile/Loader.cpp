//===- Loader.cpp - From global memory to a tile --------------------------===//

#include "passes/lower/tile/Loader.h"

#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

static Val getLowBits(Val address) {
  Emitter &e = address.emitter();
  return e.emit<LLVM::PtrToIntOp>(e.getI32Type(), address);
}

Loader::Loader(Gpu &gpu, LoaderOp op, const Operands &operands)
    : gpu(gpu), e(gpu.e), view(operands.view.asFactor(op.getDown())),
      modifiers(operands.modifiers),
      prologue(op.getRegion().empty() ? nullptr : &op.getRegion().front()),
      tile(op.getTile()),
      origin(Vals{op.getDown() ? operands.column : operands.row,
                  operands.row.like(0),
                  op.getDown() ? operands.row : operands.column}),
      down(op.getDown()), alongK(op.movesAlongSteps()),
      tileAlongK(tile.getTransposed() == down), depth(op.getDepth()),
      width(int64_t(op.getWidth())),
      threads(int64_t(op.getWarps()) * kWarpSize),
      count(tile.countLines() * tile.getLength() / width),
      perLine(alongK ? depth / width : count / depth),
      remaining(view.loops.size(Axis::K) - along(origin, Axis::K)),
      remainingFree(view.loops.size(Axis::M) - along(origin, Axis::M)) {
  if (operands.last)
    lastUnit = getLowBits(advance(view.operand.base, operands.last + 1,
                                  tile.getElement())) &
               -16;
  // Eight lanes use shared memory at once. In short lines they would meet in a
  // bank, so there they settle a column of the warp's pieces.
  int64_t lines = perLine < 8 ? kWarpSize / perLine : 1;
  Val settler = gpu.warp % op.getWarps() * kWarpSize +
                gpu.lane % lines * perLine + gpu.lane / lines;
  for (int64_t first = 0; first < count; first += threads) {
    pieces.push_back(getPiece(gpu.thread % threads, first, operands.indices));
    if (lastUnit)
      settled.push_back(getPiece(settler, first, nullptr));
  }
}

/// Adjacent threads take adjacent vectors of a line in memory.
Loader::Piece Loader::getPiece(Val thread, int64_t first,
                               const View *indices) const {
  // Where the threads cover whole lines, pieces lie at constant distances.
  // Threads that are left over read the first pieces, and write nothing.
  Val owned = first + threads > count ? thread < count - first : Val();
  if (threads % perLine || first + threads > count)
    thread = (thread + std::exchange(first, 0)) % count;
  Val line = thread / perLine + first / perLine,
      place = thread % perLine * width;
  Piece piece{.free = alongK ? line : place,
              .k = alongK ? place : line,
              .owned = owned};
  Coord from = origin.moved(Axis::M, piece.free).moved(Axis::K, piece.k);
  Val &free = along(from, Axis::M);
  if (indices)
    free = e.emit<arith::MaxSIOp>(loadRun(indices->loops, indices->operand,
                                          indices->at(free, free.like(0)),
                                          Axis::N, 1)[0]
                                      .to(free.getType()),
                                  free.like(0));
  piece.line = free;
  if (!lastUnit)
    free = min(free, (view.loops.size(Axis::M) - 1) & (alongK ? -1 : -width));
  piece.offset = view.operand.getOffset(from);
  // A step is a multiple of 16 elements, and so leaves the skew as it is.
  if (lastUnit)
    piece.skew = getLowBits(view.operand.getAddress(from)) & 15;
  return piece;
}

Val Loader::locate(SharedTile to, const Piece &piece, int64_t index) const {
  int64_t free = alongK ? 0 : index, k = alongK ? index : 0;
  return down ? to.at(piece.k, piece.free, k, free)
              : to.at(piece.free, piece.k, free, k);
}

void Loader::ifOwned(const Piece &piece, function_ref<void()> write) {
  piece.owned ? e.when(piece.owned, write) : write();
}

void Loader::copyBytes(Val to, Val from, int64_t bytes, Val validBytes) {
  // The op has no way to ask for the rest of the line, which later steps need.
  if (alongK && !tileAlongK) {
    e.assemble("cp.async.ca.shared.global.L2::128B [$0], [$1], " +
                   Twine(bytes) + ", $2;",
               "r,l,r,~{memory}", {to, from, validBytes});
    return;
  }
  NVVM::CpAsyncOp::create(e, to, from, bytes,
                          bytes == 16 && !lastUnit
                              ? NVVM::LoadCacheModifierKind::CG
                              : NVVM::LoadCacheModifierKind::CA,
                          validBytes);
}

/// compute-sanitizer takes a cp.async of any valid bytes for a read of all 16.
/// So the unit that may reach past an allocation goes element by element, which
/// is also right for others that have its low bits.
void Loader::copyNearEnd(Val to, Val from, Val validBytes) {
  Val isLast = equal(getLowBits(from), lastUnit);
  e.when(isLast ^ 1, [&] { copyBytes(to, from, 16, validBytes); });
  e.when(isLast, [&] {
    store(to, e.zero(VectorType::get(4, e.getI32Type())));
    e.loop(0, validBytes, 2, [&](Val offset) {
      store(advance(to, offset),
            load(advance(from, offset), tile.getElement()));
    });
  });
}

Val Loader::isInside(const Piece &piece) {
  return (alongK ? piece.free : e.i32(0)) < remainingFree;
}

Val Loader::getSource(const Piece &piece, Val k) const {
  return advance(view.operand.base,
                 piece.offset + k * along(view.operand.strides, Axis::K),
                 view.operand.getStoredType());
}

void Loader::copySkewed(const Piece &piece, Val k, Val left, bool nearEnd,
                        SharedTile to) {
  // The copy stops at the row's end, and fills the rest with zeros.
  Val column = alongK ? piece.k : piece.free;
  Val length = min(alongK ? left : remainingFree, 2 * tile.getLength())
                   .to(e.getI32Type());
  Val valid = (length - column) * 2 + piece.skew;
  if (nearEnd)
    valid = select((alongK ? e.i32(0) : piece.k) < left, valid, 0);
  auto copyUnit = [&](int64_t offset) {
    Val unit = advance(locate(to, piece), offset);
    Val from = advance(getSource(piece, k), e.i32(offset) - piece.skew);
    Val bytes = min(e.emit<arith::MaxSIOp>(valid - offset, e.i32(0)), 16);
    if (nearEnd)
      copyNearEnd(unit, from, bytes);
    else
      copyBytes(unit, from, 16, alongK ? e.i32(16) : bytes);
  };
  e.when(isInside(piece), [&] {
    copyUnit(0);
    e.when(equal(column, tile.getLength() - width), [&] { copyUnit(16); });
  });
}

void Loader::copy(Val step, Val wanted, SharedTile to) {
  Val k = step.to(remaining.getType()) * depth;
  Val left = select(wanted, remaining - k, 0);
  if (lastUnit) {
    // No unit of the other steps holds the end of K, or that of the buffer.
    Val last = (left < depth + 8) | (along(view.operand.strides, Axis::K) < 1);
    for (bool nearEnd : {false, true})
      e.when(equal(last, int64_t(nearEnd)), [&] {
        for (const Piece &piece : pieces)
          copySkewed(piece, k, left, nearEnd, to);
      });
    return;
  }
  int64_t bytes = width * tile.getElementBytes();
  for (const Piece &piece : pieces)
    ifOwned(piece, [&] {
      copyBytes(locate(to, piece), getSource(piece, k), bytes,
                select(piece.k < left, e.i32(bytes), 0));
    });
}

void Loader::settle(SharedTile landed) {
  Type unit = VectorType::get(4, e.getI32Type());
  gpu.syncWarp();
  auto shift = [&](const Piece &piece) {
    Val address = locate(landed, piece);
    Val both = concat({load(address, unit), load(advance(address, 16), unit)});
    Vals words = llvm::map_to_vector(llvm::seq<int64_t>(8),
                                     [&](int64_t i) { return both[i]; });
    for (int64_t distance : {2, 1})
      for (int64_t i = 0; i + distance < 8; ++i)
        words[i] = select(equal(piece.skew & (4 * distance), 0), words[i],
                          words[i + distance]);
    for (int64_t i = 0; i < 4; ++i)
      words[i] = e.emit<LLVM::FshrOp>(words[i + 1], words[i], piece.skew * 8);
    return Vals{concat(ArrayRef(words).take_front(4))};
  };
  Vals shifted;
  for (const Piece &piece : settled)
    shifted.append(e.branch(
        isInside(piece), [&] { return shift(piece); },
        [&] { return Vals{e.zero(unit)}; }));
  gpu.syncWarp();
  for (size_t i = 0; i < settled.size(); ++i)
    e.when(isInside(settled[i]),
           [&] { store(locate(landed, settled[i]), shifted[i]); });
}

FactorReader Loader::getReader() const {
  return {view.loops,
          {view.operand, tile.getElement(), prologue, 0, modifiers},
          alongK ? Axis::K : Axis::M,
          width};
}

Vals Loader::fetch(Val step, Val wanted) {
  Vals fetched;
  Val k = step.to(remaining.getType()) * depth;
  Val left = select(wanted, remaining - k, 0);
  for (const Piece &piece : pieces) {
    // A step that is not wanted reads the first again, from the cache.
    Coord at = origin.moved(Axis::K, select(wanted, k, 0) + piece.k);
    along(at, Axis::M) = piece.line;
    fetched.push_back(piece.k < left);
    fetched.append(getReader().load(at, /*insideK=*/false));
  }
  return fetched;
}

void Loader::deliver(ArrayRef<Val> fetched, SharedTile to) {
  Type element = tile.getElement();
  int64_t unit = to.getPieceWidth(alongK == down ? Axis::M : Axis::N, width);
  size_t each = fetched.size() / pieces.size();
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    ArrayRef<Val> own = fetched.slice(number * each, each);
    Val inside = own.consume_front(), vector;
    if (!isArithmeticFloat(element) && !prologue)
      vector = concat(own);
    else
      vector = getReader().finish(own);
    if (prologue && isArithmeticFloat(element))
      vector = widenBytes(gpu.target, vector,
                          prologue->getTerminator()->getOperand(0).getType(),
                          getSumType(element))
                   .to(element);
    if (element.isInteger())
      vector = vector.to(element);
    vector = select(inside, vector, e.zero(vector.getType()));
    ifOwned(piece, [&] {
      for (int64_t i = 0; i < width; i += unit)
        store(locate(to, piece, i),
              unit > 1 ? slice(vector, i, unit) : vector[i]);
    });
  }
}
