//===- Table.cpp - Elements whose indices are data ------------------------===//

#include "passes/lower/Table.h"

#include "passes/lower/Memory.h"
#include "passes/lower/Unaligned.h"

using namespace mlir;
using namespace mlir::bmm;

TableRun::TableRun(const Site &site, const Operand &table, ValueRange named,
                   ArrayRef<Val> indices, bool wrap)
    : site(site), kernel(*site.kernel), table(table),
      width(indices[0].getWidth()) {
  Emitter &e = kernel.e;
  size_t sums = kernel.op.getBody()->getNumArguments() - kernel.inputs.size();
  auto follows = [&](unsigned argument) {
    return argument < sums || kernel.inputs[argument - sums].follows(site.axis);
  };
  int64_t lanes = areUniform(named, follows) ? 1 : width;
  offsets = rows = splat(kernel.index(0), lanes);
  valid = splat(e.constant(e.getBoolAttr(true)), lanes);
  for (auto [given, size, stride] :
       llvm::zip(indices, table.tableSizes, table.tableStrides)) {
    // An overflowing cast or shift is poison, which no check would stop.
    Val index = e.emit<LLVM::FreezeOp>(slice(given, 0, lanes)),
        end = splat(size.to(e.getI64Type()), lanes);
    if (wrap)
      index = select(index < 0, index + end, index);
    valid =
        valid & e.emit<arith::CmpIOp>(arith::CmpIPredicate::ult, index, end);
    index = index.to(stride.getType());
    offsets = offsets + index * splat(stride, lanes);
    rows = rows * splat(size, lanes) + index;
  }
  offsets = select(valid, offsets, 0);
  rows = select(valid, rows, 0);
}

TableRun::TableRun(const Site &site, const Operand &table, Val row,
                   int64_t width)
    : rows(splat(row, 1)), site(site), kernel(*site.kernel), table(table),
      width(width) {
  // Only a gap between the runs of one index and the next costs a division.
  Val offset = row * table.tableStrides.back(), span = kernel.index(1);
  for (size_t dim = table.tableSizes.size() - 1; dim > 0; --dim) {
    Val size = table.tableSizes[dim],
        gap = table.tableStrides[dim - 1] - size * table.tableStrides[dim];
    span = span * size;
    kernel.e.when(unequal(gap, 0), Carried(offset),
                  [&] { offset = offset + row / span * gap; });
  }
  offsets = splat(offset, 1);
  valid = splat(kernel.e.constant(kernel.e.getBoolAttr(true)), 1);
}

Val bmm::countRows(const Operand &table) {
  Val count = table.tableSizes[0];
  for (Val size : llvm::drop_begin(table.tableSizes))
    count = count * size;
  return count;
}

/// As CUDA's `assert` does, which PyTorch's kernels use.
static void failAssertion(Kernel &kernel) {
  Emitter &e = kernel.e;
  Type pointer = e.getType<LLVM::LLVMPointerType>();
  Operation *module = kernel.function->getParentOp();
  ImplicitLocOpBuilder b(e.getLoc(), kernel.function);
  auto getText = [&](StringRef name, StringRef text) -> Value {
    auto global =
        cast_or_null<LLVM::GlobalOp>(SymbolTable::lookupSymbolIn(module, name));
    if (!global)
      global = LLVM::GlobalOp::create(
          b, LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
          /*isConstant=*/true, LLVM::Linkage::Internal, name,
          b.getStringAttr(text + Twine('\0')), /*alignment=*/1,
          /*addrSpace=*/1);
    return LLVM::AddrSpaceCastOp::create(e, pointer,
                                         LLVM::AddressOfOp::create(e, global));
  };
  Value file = getText("bmm_file", "bmm-jit");
  SmallVector<Value> operands = {getText("bmm_claim", "index is in range"),
                                 file, e.i32(0), file,
                                 e.constant(e.getI64IntegerAttr(1))};
  auto callee = cast_or_null<LLVM::LLVMFuncOp>(
      SymbolTable::lookupSymbolIn(module, "__assertfail"));
  if (!callee) {
    callee = LLVM::LLVMFuncOp::create(
        b, "__assertfail",
        LLVM::LLVMFunctionType::get(
            b.getType<LLVM::LLVMVoidType>(),
            llvm::to_vector(ValueRange(operands).getTypes())));
    callee.setPassthroughAttr(b.getStrArrayAttr({"noreturn", "cold"}));
  }
  LLVM::CallOp::create(e, callee, operands);
}

void TableRun::check() const {
  Emitter &e = kernel.e;
  int64_t lanes = valid.getWidth();
  Val inside = countFrom(along(site.at, site.axis), lanes) <
               splat(kernel.size(site.axis), lanes);
  e.when(
      anyOf(select(valid, valid.like(0), inside)) & kernel.isInside(site.at) &
          (along(site.at, Axis::K) < kernel.size(Axis::K)),
      [&] {
        if (kernel.target.isGpu())
          return failAssertion(kernel);
        LLVM::StoreOp::create(e, e.i32(1), kernel.fault, /*alignment=*/4, false,
                              false, false, LLVM::AtomicOrdering::monotonic);
      });
}

Operand TableRun::choose(int64_t lane) const {
  return {.access = AccessAttr::get(table.access.getElement(),
                                    table.access.getStrides(),
                                    table.access.getVector()),
          .base = table.base,
          .strides = table.strides,
          .start = offsets[lane],
          .first = table.first};
}

Val TableRun::loadEach() const {
  Vals elements;
  for (int64_t lane = 0; lane < width; ++lane)
    elements.append(loadPieces(kernel, choose(lane),
                               site.at.moved(site.axis, lane), site.axis, 1,
                               /*insideK=*/false));
  return concat(elements);
}

Val TableRun::load() const {
  Type element = table.access.getElement();
  if (offsets.getWidth() == 1)
    return loadRun(kernel, choose(0), site.at, site.axis, width,
                   /*insideK=*/false);
  if (kernel.target.isGpu() || table.follows(site.axis) || table.first)
    return joinPieces(element, loadEach(), width);
  // Padding and joining mostly name neighbours.
  Vals run = kernel.e.branch(
      anyOf(unequal(offsets, countFrom(offsets[0], width))),
      [&] { return Vals{loadEach()}; },
      [&] {
        return Vals{loadVector(choose(0).getAddress(site.at),
                               table.getStoredType(), width)};
      });
  return joinPieces(element, run, width);
}

void TableRun::store(Val run, bool add) const {
  Type element = table.access.getElement(),
       sum = isHalf(element) ? kernel.e.getF32Type() : element;
  int64_t length = width / offsets.getWidth();
  for (int64_t lane = 0; lane < offsets.getWidth(); ++lane)
    kernel.e.when(valid[lane], [&] {
      Operand row = choose(lane);
      Coord at = site.at.moved(site.axis, lane);
      Val value = slice(run, lane, length);
      if (add)
        value = convertFloat(
            kernel.target,
            loadRun(kernel, row, at, site.axis, length).to(sum) + value.to(sum),
            element);
      storeRun(kernel, row, at, site.axis, value);
    });
}
