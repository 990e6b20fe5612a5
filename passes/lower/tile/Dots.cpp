//===- Dots.cpp - A warp's products ---------------------------------------===//

#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

/// The op wants pairs of f16 as vectors, and pairs of bf16 as integers.
static Val asOperand(Val pair, Type element) {
  Emitter &e = pair.emitter();
  return e.emit<LLVM::BitcastOp>(
      element.isF16() ? Type(VectorType::get(2, element)) : e.getI32Type(),
      pair);
}

/// Loads 16 x 16 elements as four matrices of 8 x 8, down and then across,
/// which is the order in which mma.sync takes either factor.
static Vals loadMatrices(Gpu &gpu, SharedTile tile, bool isRhs, int64_t down,
                         int64_t right) {
  Emitter &e = gpu.e;
  Val row = gpu.lane / 8 % 2 * 8, column = gpu.lane / 16 * 8;
  bool transposed = tile.type.getTransposed();
  (transposed ? column : row) = (transposed ? column : row) + gpu.lane % 8;
  Val matrices = e.emit<NVVM::LdMatrixOp>(
      LLVM::LLVMStructType::getLiteral(e.getContext(),
                                       SmallVector<Type>(4, e.getI32Type())),
      tile.at(row, column, down, right), 4,
      transposed == isRhs ? NVVM::MMALayout::row : NVVM::MMALayout::col,
      e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) {
    return asOperand(e.emit<LLVM::ExtractValueOp>(matrices, i),
                     tile.type.getElement());
  });
}

/// Adds lhs[16 x 16] rhs[16 x 8] to a thread's two runs of the sums.
static void multiplyBlock(Type element, ArrayRef<Val> lhs, ArrayRef<Val> rhs,
                          Val &upper, Val &lower) {
  Emitter &e = upper.emitter();
  auto input = e.getAttr<NVVM::MMATypesAttr>(
      element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16);
  Val result = e.emit<NVVM::MmaOp>(
      LLVM::LLVMStructType::getLiteral(e.getContext(),
                                       SmallVector<Type>(4, e.getF32Type())),
      e.getAttr<NVVM::MMAShapeAttr>(16, 8, 16), NVVM::MMAB1OpAttr(),
      NVVM::MMAIntOverflowAttr(), NVVM::MMALayout::row, NVVM::MMALayout::col,
      input, input, unwrap(lhs), unwrap(rhs),
      unwrap({upper[0], upper[1], lower[0], lower[1]}));
  auto take = [&](int64_t i) {
    return e.emit<LLVM::ExtractValueOp>(result, i);
  };
  upper = concat({take(0), take(1)});
  lower = concat({take(2), take(3)});
}

/// `getLhs` gives the four matrices of a strip of 16 rows, at some K.
static void multiplyBlocks(Gpu &gpu, FragmentType type,
                           function_ref<Vals(int64_t strip, int64_t k)> getLhs,
                           SharedTile rhs, Vals &sums) {
  int64_t across = type.getColumns() / 8;
  for (int64_t k = 0; k < rhs.type.getShape().rows; k += 16) {
    Vals right;
    for (int64_t n = 0; n < type.getColumns(); n += 16)
      right.append(loadMatrices(gpu, rhs, /*isRhs=*/true, k, n));
    for (int64_t strip = 0; strip < type.getRows() / 16; ++strip) {
      Vals left = getLhs(strip, k);
      for (int64_t block = 0; block < across; ++block)
        multiplyBlock(rhs.type.getElement(), left,
                      ArrayRef(right).slice(block * 2, 2),
                      sums[2 * strip * across + block],
                      sums[(2 * strip + 1) * across + block]);
    }
  }
}

//===----------------------------------------------------------------------===//
// Outer products
//===----------------------------------------------------------------------===//

/// A thread's elements of line `k` of a tile, from its `first` on.
static Vals loadLines(SharedTile tile, const Lines &lines, Val first,
                      int64_t k) {
  Val zero = first.like(0);
  int64_t piece = std::min(lines.run, 16 / tile.type.getElementBytes());
  Vals elements;
  for (int64_t i = 0; i < lines.count; i += piece) {
    Val vector = load(tile.type.getTransposed()
                          ? tile.at(first, zero, lines.getOffset(i), k)
                          : tile.at(zero, first, k, lines.getOffset(i)),
                      VectorType::get(piece, tile.type.getElement()));
    for (int64_t j = 0; j < piece; ++j)
      elements.push_back(vector[j]);
  }
  return elements;
}

static void multiplyOuter(Gpu &gpu, FragmentType type, SharedTile lhs,
                          SharedTile rhs, Vals &sums) {
  auto [rows, columns, warpStride] = Grid(type);
  Share::Run first = Share(gpu, type).runs[0];
  for (int64_t k = 0; k < rhs.type.getShape().rows; ++k) {
    Vals left = loadLines(lhs, rows, first.row, k),
         right = loadLines(rhs, columns, first.column, k);
    // Back and forth, so that each fma can reuse an operand of the last.
    for (int64_t i = 0; i < rows.count; ++i)
      for (int64_t step = 0; step < columns.count; ++step) {
        int64_t j = i % 2 ? columns.count - 1 - step : step;
        Val &sum = sums[i * columns.count + j];
        sum = fma(left[i], right[j], sum);
      }
  }
}

void Translator::lower(DotOp op) {
  SharedTile rhs = getTile(op.getRhs()).moved(0, get(op.getColumn()));
  auto getLhsTile = [&] {
    return getTile(op.getLhs()).moved(get(op.getRow()), 0);
  };
  if (op.getType().getSpread() == Spread::Fma) {
    Vals sums = pack(op.getSums());
    multiplyOuter(gpu, op.getType(), getLhsTile(), rhs, sums);
    return unpack(op.getResult(), op.getSums(), sums);
  }
  auto getLhs = [&](int64_t strip, int64_t k) -> Vals {
    if (isa<SharedType>(op.getLhs().getType()))
      return loadMatrices(gpu, getLhsTile(), /*isRhs=*/false, strip * 16, k);
    return llvm::map_to_vector(
        getLhsPairs(values.at(op.getLhs()), getShape(op.getLhs()), strip, k),
        [&](Val pair) { return asOperand(pair, rhs.type.getElement()); });
  };
  Vals sums = getAll(op.getSums());
  multiplyBlocks(gpu, op.getType(), getLhs, rhs, sums);
  set(op, sums);
}

/// A thread holds of 8 rows just what an instruction takes of 8 columns.
void Translator::lower(DotRowsOp op) {
  Shape lhs = getShape(op.getLhs()), rhs = getShape(op.getRhs());
  auto getPairs = [&](Value factor, int64_t strip, int64_t k) {
    return llvm::map_to_vector(
        getLhsPairs(values.at(factor), getShape(factor), strip, k),
        [&](Val pair) { return asOperand(pair, lhs.element); });
  };
  int64_t across = rhs.rows / 8;
  Vals sums(lhs.rows / 8 * across, e.zero(VectorType::get(2, e.getF32Type())));
  for (int64_t k = 0; k < lhs.columns; k += 16)
    for (int64_t strip = 0; strip < lhs.rows / 16; ++strip)
      for (int64_t block = 0; block < across; ++block) {
        Vals right = getPairs(op.getRhs(), block / 2, k);
        multiplyBlock(lhs.element, getPairs(op.getLhs(), strip, k),
                      {right[block % 2], right[block % 2 + 2]},
                      sums[2 * strip * across + block],
                      sums[(2 * strip + 1) * across + block]);
      }
  set(op, sums);
}

} // namespace mlir::bmm::tile
