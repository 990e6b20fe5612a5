//===- Wgmma.cpp - A warpgroup's products ---------------------------------===//

#include "passes/lower/tile/Translator.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::bmm::tile {

/// Of one instruction: its rows, and the bytes of its K.
constexpr int64_t kRows = 64, kDepthBytes = 32;

/// An instruction has a thread's sums by blocks of 8 columns, and in each its
/// upper and then its lower run.
static LLVM::LLVMStructType getSumsType(Shape shape) {
  return LLVM::LLVMStructType::getLiteral(
      shape.element.getContext(),
      SmallVector<Type>(shape.columns / 2, shape.element));
}

void Translator::lower(BeginOp op) {
  Shape shape = op.getType().getShape();
  Vals runs = getAll(op.getValue()),
       blocks(shape.rows / kRows, e.emit<LLVM::ZeroOp>(getSumsType(shape)));
  auto uniform = op.getValue().getDefiningOp<SplatOp>();
  if (uniform && uniform.getValue() &&
      (matchPattern(uniform.getValue(), m_PosZeroFloat()) ||
       matchPattern(uniform.getValue(), m_Zero())))
    return set(op, blocks);
  int64_t across = shape.columns / 8;
  for (auto [index, run] : llvm::enumerate(runs)) {
    auto [row, block] = std::ldiv(int64_t(index), across);
    for (int64_t i : {0, 1})
      blocks[row / 2] = e.emit<LLVM::InsertValueOp>(
          blocks[row / 2], run[i], block * 4 + row % 2 * 2 + i);
  }
  set(op, blocks);
}

/// The instruction does not name the sums, so they are pinned below it.
void Translator::lower(WaitOp op) {
  NVVM::WgmmaWaitGroupSyncOp::create(e, op.getPending());
  for (auto [sums, result] : llvm::zip(op.getSums(), op.getResults())) {
    Vals runs;
    for (Val block : getAll(sums))
      for (int64_t half : {0, 2})
        for (int64_t i = half; i < getShape(result).columns / 2; i += 4)
          runs.push_back(
              pin(concat({e.emit<LLVM::ExtractValueOp>(block, i),
                          e.emit<LLVM::ExtractValueOp>(block, i + 1)})));
    set(result, runs);
  }
}

namespace {
/// A factor in shared memory, as instructions name it:
///
///   62: swizzle | 32: to the next 8 lines | 16: to the next slab | address
///
/// The last three count units of 16 bytes.
struct Descriptor {
  Descriptor(SharedTile tile, bool isRhs)
      : type(tile.type), alongK(type.getTransposed() == isRhs) {
    Emitter &e = tile.base.emitter();
    address =
        (e.emit<LLVM::PtrToIntOp>(e.getI32Type(), tile.base) & 0x3ffff) >> 4;
  }

  /// For the instruction that starts at a place in the tile.
  Val at(int64_t row, int64_t column) const {
    Emitter &e = address.emitter();
    int64_t swizzle = type.getSwizzle();
    int64_t slabPitch = alongK ? 1 : type.countLines() * swizzle / 16;
    Val low = address + (type.getOffset(row, column) / 16 + (slabPitch << 16));
    Val high =
        e.i32(int64_t(8 - llvm::Log2_64(swizzle)) << 30 | swizzle * 8 / 16);
    return e.emit<LLVM::BitcastOp>(e.getI64Type(), concat({low, high}));
  }

  SharedType type;
  bool alongK;
  Val address;
};
} // namespace

static NVVM::WGMMATypes getInputType(Type element) {
  using enum NVVM::WGMMATypes;
  return TypeSwitch<Type, NVVM::WGMMATypes>(element)
      .Case([](Float16Type) { return f16; })
      .Case([](BFloat16Type) { return bf16; })
      .Case([](Float8E4M3FNType) { return e4m3; })
      .Case([](Float8E5M2Type) { return e5m2; })
      .Case([](IntegerType) { return s8; })
      .Default(tf32);
}

static Val multiplyTiles(const Descriptor &lhs, const Descriptor &rhs,
                         int64_t row, int64_t k, Val sums, bool adds) {
  using namespace NVVM;
  Emitter &e = sums.emitter();
  ArrayRef<Type> held = cast<LLVM::LLVMStructType>(sums.getType()).getBody();
  return e.emit<WgmmaMmaAsyncOp>(
      sums.getType(), sums, lhs.at(row, k), rhs.at(k, 0),
      e.getAttr<MMAShapeAttr>(kRows, 2 * held.size(),
                              kDepthBytes / rhs.type.getElementBytes()),
      getInputType(lhs.type.getElement()), getInputType(rhs.type.getElement()),
      held[0].isInteger() ? WGMMATypes::s32 : WGMMATypes::f32,
      adds ? WGMMAScaleOut::one : WGMMAScaleOut::zero, WGMMAScaleIn::one,
      WGMMAScaleIn::one, lhs.alongK ? MMALayout::row : MMALayout::col,
      rhs.alongK ? MMALayout::col : MMALayout::row, MMAIntOverflowAttr());
}

/// The nvvm dialect's wgmma takes both factors from shared memory.
static Val multiplyRegisters(ArrayRef<Val> lhs, const Descriptor &rhs,
                             int64_t k, Val sums, bool adds) {
  Emitter &e = sums.emitter();
  int64_t count =
      std::ssize(cast<LLVM::LLVMStructType>(sums.getType()).getBody());
  Vals operands;
  std::string names, results, inputs;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(e.emit<LLVM::ExtractValueOp>(sums, i));
    names += llvm::formatv("{0}${1}", i ? ", " : "", i);
    results += "=f,";
    inputs += llvm::formatv("{0},", i);
  }
  llvm::append_range(operands, lhs);
  operands.push_back(rhs.at(k, 0));
  int64_t next = 2 * count;
  std::string instruction = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, {{${3}, "
      "${4}, ${5}, ${6}}, ${7}, {8}, 1, 1, {9};",
      2 * count, rhs.type.getElement(), names, next, next + 1, next + 2,
      next + 3, next + 4, int(adds), int(!rhs.alongK));
  return e.assemble(instruction, results + inputs + "r,r,r,r,l", operands,
                    sums.getType());
}

void Translator::lower(DotAsyncOp op) {
  Shape shape = op.getType().getShape(), lhsShape = getShape(op.getLhs());
  Vals blocks = op.getSums() ? getAll(op.getSums())
                             : Vals(shape.rows / kRows,
                                    e.emit<LLVM::UndefOp>(getSumsType(shape)));
  std::optional<Descriptor> lhs;
  Vals pairs;
  if (isa<SharedType>(op.getLhs().getType()))
    lhs.emplace(getTile(op.getLhs()).moved(get(op.getRow()), 0), false);
  else // Pinned, so that they are complete before the fence.
    for (Val pair : getAll(op.getLhs()))
      pairs.push_back(pin(e.emit<LLVM::BitcastOp>(e.getI32Type(), pair))[0]);
  Descriptor rhs(getTile(op.getRhs()).moved(0, get(op.getColumn())), true);

  NVVM::WgmmaFenceAlignedOp::create(e);
  for (int64_t k = 0; k < lhsShape.columns;
       k += kDepthBytes / rhs.type.getElementBytes())
    for (auto [index, sums] : llvm::enumerate(blocks)) {
      auto block = int64_t(index);
      bool adds = op.getSums() || k;
      sums = lhs ? multiplyTiles(*lhs, rhs, block * kRows, k, sums, adds)
                 : multiplyRegisters(getLhsPairs(pairs, lhsShape, block, k),
                                     rhs, int64_t(op.getFrom().value_or(0)) + k,
                                     sums, adds);
    }
  NVVM::WgmmaGroupSyncAlignedOp::create(e);
  set(op, blocks);
}

} // namespace mlir::bmm::tile
