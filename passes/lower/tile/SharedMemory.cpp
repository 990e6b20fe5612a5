//===- SharedMemory.cpp - Between tiles and registers ---------------------===//

#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

void Translator::lower(SharedOp op) {
  set(op, advance(gpu.shared, get(op.getOffset())));
}

/// The bits of a coordinate that come from the place, from the thread and from
/// the run lie apart, and so do their digits.
void Translator::readRemapped(ReadOp op) {
  Share share(gpu, op.getType());
  SharedTile tile = getTile(op.getTile());
  Digits rows = op.getRemapAttr().getDigits(0),
         columns = op.getRemapAttr().getDigits(1);
  Type element = share.getRunType().getElementType();
  bool transposed = tile.type.getTransposed();
  int64_t unit = 16 / tile.type.getElementBytes(),
          piece = !transposed && columns.at(1) == 1 ? share.width : 1;
  Val row = evaluate(rows, get(op.getRow()) + share.runs[0].row),
      column = evaluate(columns, get(op.getColumn()) + share.runs[0].column);
  DenseMap<std::pair<int64_t, int64_t>, Val> loaded;
  auto read = [&](int64_t down, int64_t right) {
    Val &value = loaded[{down, right}];
    if (value)
      return value;
    // The swizzle leaves the inside of 16 bytes alone.
    int64_t &along = transposed ? down : right, inside = along % unit;
    along -= inside;
    return value =
               load(advance(tile.at(row, column, down, right), inside, element),
                    piece > 1 ? VectorType::get(piece, element) : element);
  };
  set(op, llvm::map_to_vector(share.runs, [&](const Share::Run &run) {
        Vals pieces;
        for (int64_t i = 0; i < share.width; i += piece)
          pieces.push_back(read(rows.at(run.down), columns.at(run.right + i)));
        return concat(pieces);
      }));
}

void Translator::lower(ReadOp op) {
  if (op.getRemap())
    return readRemapped(op);
  Share share(gpu, op.getType());
  SharedTile whole = getTile(op.getTile());
  Val row = get(op.getRow()), column = get(op.getColumn()),
      peer = get(op.getPeer());
  bool clamps =
      op.getType().getSpread() == Spread::Dealt &&
      !matchPattern(share.axis == Axis::N ? op.getRow() : op.getColumn(),
                    m_Zero());
  SharedTile tile = clamps ? whole : whole.moved(row, column);
  int64_t piece = tile.getPieceWidth(share.axis, share.width);
  Type type = VectorType::get(piece, share.getRunType().getElementType());
  Vals runs;
  for (Share::Run run : share.runs) {
    if (Shape shape = tile.type.getShape(); clamps) {
      run = {row + run.row + run.down, column + run.column + run.right};
      Val &line = share.axis == Axis::N ? run.row : run.column;
      line =
          min(line, (share.axis == Axis::N ? shape.rows : shape.columns) - 1);
    }
    Vals pieces;
    for (int64_t i = 0; i < share.width; i += piece) {
      Val address = tile.at(run, share.axis, i);
      pieces.push_back(load(peer ? gpu.inBlock(peer, address) : address, type));
    }
    runs.push_back(concat(pieces));
  }
  set(op, runs);
}

/// Stores each 16 x 16 elements as four matrices.
static void writeMatrices(Gpu &gpu, const Share &share, SharedTile tile,
                          ArrayRef<Val> runs) {
  Emitter &e = gpu.e;
  Val row = gpu.lane % 16 + gpu.warp % 4 * Grid(share.type).warpStride,
      column = gpu.lane / 16 * 8;
  for (int64_t top = 0; top < std::ssize(runs); top += 2 * share.across)
    for (int64_t first = top; first < top + share.across; first += 2) {
      auto getWord = [&](int64_t offset) -> Value {
        return e.emit<LLVM::BitcastOp>(e.getI32Type(), runs[first + offset]);
      };
      const Share::Run &corner = share.runs[first];
      NVVM::StMatrixOp::create(
          e, tile.at(row, column, corner.down, corner.right),
          llvm::map_to_vector(
              ArrayRef<int64_t>{0, share.across, 1, share.across + 1}, getWord),
          NVVM::MMALayout::row, e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
          NVVM::LdStMatrixEltType::B16);
    }
}

/// wgmma reads through another proxy than threads write, and may read any tile
/// of a factor's type.
void Translator::publish(TypedValue<SharedType> tile) {
  auto findReader = [&](DotAsyncOp dot) {
    return llvm::is_contained(dot->getOperandTypes(), tile.getType())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (tile.getParentRegion()
          ->getParentOfType<KernelOp>()
          .walk(findReader)
          .wasInterrupted())
    gpu.fenceSharedMemory();
}

void Translator::lower(WriteOp op) {
  write(op);
  publish(op.getTile());
}

void Translator::write(WriteOp op) {
  FragmentType type = op.getValue().getType();
  Share share(gpu, type);
  SharedTile tile =
      getTile(op.getTile()).moved(get(op.getRow()), get(op.getColumn()));
  Vals runs = getAll(op.getValue());
  if (gpu.target.capability == 90 && type.getSpread() <= Spread::Wgmma &&
      type.getRows() > 1 && type.getColumns() % 16 == 0 &&
      tile.type.getElementBytes() == 2 && tile.getPieceWidth(Axis::N, 8) == 8)
    return writeMatrices(gpu, share, tile, runs);

  int64_t piece = tile.getPieceWidth(share.axis, share.width);
  for (auto [run, value] : llvm::zip(share.runs, runs)) {
    auto write = [&] {
      for (int64_t i = 0; i < share.width; i += piece)
        store(tile.at(run, share.axis, i),
              piece > 1 ? slice(value, i, piece) : value[i]);
    };
    run.owned ? e.when(run.owned, write) : write();
  }
}

void Translator::lower(PutOp op) {
  for (auto [index, value] : llvm::enumerate(get(op.getValues())))
    store(advance(get(op.getTile()), index, value.getType()), value);
}

void Translator::lower(GetOp op) {
  for (auto [index, value] : llvm::enumerate(op.getValues())) {
    Val own = load(advance(get(op.getTile()), index, value.getType()),
                   value.getType());
    set(value, isElected(op) ? own : fromFirstLane(own));
  }
}

void Translator::lower(AnchorOp op) {
  // Each read is of up to 16 bytes.
  SharedTile slots = getTile(op.getSlots());
  Val witness;
  for (Value value : op.getValues())
    for (Val run : getAll(value))
      for (int64_t i = 0; i < run.getWidth();
           i += 16 / slots.type.getElementBytes())
        witness = witness ? witness + run[i] : run[i];
  store(advance(slots.base, gpu.thread % slots.type.getLength(),
                witness.getType()),
        witness);
}

} // namespace mlir::bmm::tile
