//===- TileLoader.cpp - From global memory to a stage ---------------------===//

#include "passes/lower/gpu/TileLoader.h"

using namespace mlir;
using namespace mlir::bmm;

Val SharedTile::at(Term free, Term k) const {
  Val zero = base.emitter().i32(0);
  Val row = (layout.kMajor ? free : k).beside(zero);
  Val column = (layout.kMajor ? k : free).beside(zero);
  return advance(base, row * layout.pitchBytes + column * layout.elementBytes);
}

static Val getLowBits(Val address) {
  Emitter &e = address.emitter();
  return e.emit<LLVM::PtrToIntOp>(e.getI32Type(), address);
}

TileLoader::TileLoader(Gpu &gpu, const TiledLayout &layout, unsigned index,
                       const Coord &origin)
    : gpu(gpu), e(gpu.e), index(index), origin(origin),
      factor(gpu.kernel.factors[index]), tile(layout.tiles[index]),
      depth(gpu.kernel.schedule.tile.k), width(tile.width),
      element(gpu.kernel.schedule.family == Family::Mma
                  ? gpu.kernel.getFactorType()
                  : gpu.kernel.getSumType()),
      alongK(gpu.kernel.traits.isKMajor(index)) {
  Kernel &kernel = gpu.kernel;
  Axis free = getFreeAxis(index);
  remaining = kernel.size(Axis::K) - along(origin, Axis::K);
  remainingFree = kernel.size(free) - along(origin, free);
  // cp.async moves 4 to 16 bytes as they are, so it transposes element-wise.
  async = kernel.target.hasMma() && !factor.access.getAs() &&
          element == factor.access.getElement() &&
          width * tile.elementBytes >= 4;
  if (async && alongK != tile.kMajor)
    width = 1;
  if (tile.skewed)
    lastUnit = getLowBits(advance(factor.base, kernel.getLastOffset(factor) + 1,
                                  element)) &
               -16;

  // Adjacent threads take adjacent vectors of a row in memory.
  int64_t elements = tile.rows * tile.columns, count = elements / width;
  int64_t perRow = (alongK ? depth : elements / depth) / width;
  auto getPiece = [&](Val thread, int64_t first) {
    // Where the threads cover whole rows, pieces lie at constant distances.
    // Threads that are left over read the first pieces, and write nothing.
    Val owned = first + layout.threads > count ? thread < count - first : Val();
    if (layout.threads % perRow || first + layout.threads > count)
      thread = (thread + std::exchange(first, 0)) % count;
    Val row = thread / perRow + first / perRow,
        column = thread % perRow * width;
    Piece piece{.free = alongK ? row : column,
                .k = alongK ? column : row,
                .owned = owned};
    Coord from = origin.moved(free, piece.free).moved(Axis::K, piece.k);
    if (!tile.skewed)
      along(from, free) = min(along(from, free),
                              (kernel.size(free) - 1) & (alongK ? -1 : -width));
    piece.offset = factor.getOffset(from);
    // A step is a multiple of 16 elements, and so leaves the skew as it is.
    if (tile.skewed)
      piece.skew = getLowBits(factor.getAddress(from)) & 15;
    return piece;
  };
  // Eight lanes use shared memory at once. In short rows they would meet in a
  // bank, so there they settle a column of the warp's pieces.
  int64_t down = perRow < 8 ? kWarpSize / perRow : 1;
  Val settler =
      gpu.warp * kWarpSize + gpu.lane % down * perRow + gpu.lane / down;
  for (int64_t first = 0; first < count; first += layout.threads) {
    pieces.push_back(getPiece(gpu.thread, first));
    if (tile.skewed)
      settled.push_back(getPiece(settler, first));
  }
}

void TileLoader::ifOwned(const Piece &piece, function_ref<void()> write) {
  piece.owned ? e.when(piece.owned, write) : write();
}

void TileLoader::copy(Val to, Val from, int64_t bytes, Val validBytes) {
  // The op has no way to ask for the rest of the line, which later steps need.
  if (alongK && !tile.kMajor) {
    e.assemble("cp.async.ca.shared.global.L2::128B [$0], [$1], " +
                   Twine(bytes) + ", $2;",
               "r,l,r,~{memory}", {to, from, validBytes});
    return;
  }
  NVVM::CpAsyncOp::create(e, to, from, bytes,
                          bytes == 16 && !tile.skewed
                              ? NVVM::LoadCacheModifierKind::CG
                              : NVVM::LoadCacheModifierKind::CA,
                          validBytes);
}

/// compute-sanitizer takes a cp.async of any valid bytes for a read of all 16.
/// So the unit that may reach past an allocation goes element by element, which
/// is also right for others that have its low bits.
void TileLoader::copyNearEnd(Val to, Val from, Val validBytes) {
  Val isLast = equal(getLowBits(from), lastUnit);
  e.when(isLast ^ 1, [&] { copy(to, from, 16, validBytes); });
  e.when(isLast, [&] {
    store(to, e.zero(VectorType::get(4, e.getI32Type())));
    e.loop(0, validBytes, 2, [&](Val offset) {
      store(advance(to, offset), load(advance(from, offset), element));
    });
  });
}

Val TileLoader::isInside(const Piece &piece) {
  return (alongK ? piece.free : e.i32(0)) < remainingFree;
}

Val TileLoader::getSource(const Piece &piece, Val k) const {
  return advance(factor.base, piece.offset + k * along(factor.strides, Axis::K),
                 factor.getStoredType());
}

void TileLoader::fetchSkewed(const Piece &piece, Val k, Val left, bool nearEnd,
                             SharedTile to) {
  // The copy stops at the row's end, and fills the rest with zeros.
  Val column = alongK ? piece.k : piece.free;
  Val length =
      min(alongK ? left : remainingFree, 2 * tile.columns).to(e.getI32Type());
  Val valid = (length - column) * 2 + piece.skew;
  if (nearEnd)
    valid = select((alongK ? e.i32(0) : piece.k) < left, valid, 0);
  auto copyUnit = [&](int64_t offset) {
    Val unit = advance(to.at(piece.free, piece.k), offset);
    Val from = advance(getSource(piece, k), e.i32(offset) - piece.skew);
    Val bytes = min(e.emit<arith::MaxSIOp>(valid - offset, e.i32(0)), 16);
    if (nearEnd)
      copyNearEnd(unit, from, bytes);
    else
      copy(unit, from, 16, alongK ? e.i32(16) : bytes);
  };
  e.when(isInside(piece), [&] {
    copyUnit(0);
    e.when(equal(column, tile.columns - width), [&] { copyUnit(16); });
  });
}

FactorReader TileLoader::getReader() const {
  return {gpu.kernel, index, alongK ? Axis::K : getFreeAxis(index), width};
}

Vals TileLoader::fetch(Val step, Val wanted, SharedTile to) {
  Vals fetched;
  Val k = step.to(remaining.getType()) * depth;
  Val left = select(wanted, remaining - k, 0);
  if (tile.skewed) {
    // No unit of the other steps holds the end of K, or that of the factor.
    Val last = (left < depth + 8) | (along(factor.strides, Axis::K) < 1);
    for (bool nearEnd : {false, true})
      e.when(equal(last, int64_t(nearEnd)), [&] {
        for (const Piece &piece : pieces)
          fetchSkewed(piece, k, left, nearEnd, to);
      });
    return fetched;
  }
  Axis free = getFreeAxis(index);
  for (const Piece &piece : pieces) {
    Val inside = piece.k < left;
    int64_t bytes = width * tile.elementBytes;
    if (async) {
      ifOwned(piece, [&] {
        copy(to.at(piece.free, piece.k), getSource(piece, k), bytes,
             select(inside, e.i32(bytes), 0));
      });
    } else {
      // A step that is not wanted reads the first again, from the cache.
      Coord at = origin.moved(free, piece.free)
                     .moved(Axis::K, select(wanted, k, 0) + piece.k);
      fetched.push_back(inside);
      fetched.append(getReader().load(at, /*insideK=*/false));
    }
  }
  return fetched;
}

void TileLoader::deliver(ArrayRef<Val> fetched, SharedTile to) {
  if (fetched.empty())
    return;
  int64_t unit = std::min(width, 16 / tile.elementBytes);
  size_t each = fetched.size() / pieces.size();
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    ArrayRef<Val> own = fetched.slice(number * each, each);
    Val vector = getReader().finish(own.drop_front()).to(element);
    vector = select(own.front(), vector, e.zero(vector.getType()));
    ifOwned(piece, [&] {
      for (int64_t i = 0; i < width; i += alongK == tile.kMajor ? unit : 1)
        store(to.moved(piece.free, piece.k).at(alongK ? 0 : i, alongK ? i : 0),
              alongK == tile.kMajor ? slice(vector, i, unit) : vector[i]);
    });
  }
}

void TileLoader::settle(SharedTile landed) {
  if (!tile.skewed)
    return;
  Type unit = VectorType::get(4, e.getI32Type());
  gpu.syncWarp();
  auto shift = [&](const Piece &piece) {
    Val address = landed.at(piece.free, piece.k);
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
    e.when(isInside(settled[i]), [&] {
      store(landed.at(settled[i].free, settled[i].k), shifted[i]);
    });
}
