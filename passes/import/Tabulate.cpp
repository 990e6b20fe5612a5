//===- Tabulate.cpp - Scalars as pointwise ops ----------------------------===//

#include "passes/import/Tabulate.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

//===----------------------------------------------------------------------===//
// What a scalar is computed from
//===----------------------------------------------------------------------===//

/// The operand of which `value` is an element, if any.
static OpOperand *getOperand(LinalgOp op, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return op && argument && argument.getOwner() == op.getBlock()
             ? op.getOpOperandsMatchingBBargs()[argument.getArgNumber()]
             : nullptr;
}

static std::optional<unsigned> getLoop(LinalgOp op, Value value) {
  auto index = value.getDefiningOp<linalg::IndexOp>();
  if (!index || index->getParentOp() != op)
    return std::nullopt;
  return index.getDim();
}

/// Each index of `extract` as a loop or a constant, or else as a symbol.
static AffineMap getMap(LinalgOp op, tensor::ExtractOp extract) {
  Builder b(extract);
  SmallVector<AffineExpr> indices;
  unsigned symbols = 0;
  for (auto [index, size] : llvm::zip(
           extract.getIndices(), extract.getTensor().getType().getShape())) {
    std::optional<unsigned> loop = getLoop(op, index);
    std::optional<int64_t> known = getConstantIntValue(index);
    if (loop && !llvm::is_contained(indices, b.getAffineDimExpr(*loop)))
      indices.push_back(b.getAffineDimExpr(*loop));
    else if (known && *known >= 0 && *known < size)
      indices.push_back(b.getAffineConstantExpr(*known));
    else
      indices.push_back(b.getAffineSymbolExpr(symbols++));
  }
  return AffineMap::get(op ? op.getNumLoops() : 0, symbols, indices,
                        b.getContext());
}

/// Whether a scalar region can hold `op`, once its indices are i64.
static bool isArithmetic(Operation *op) {
  using namespace arith;
  auto isScalar = [](Type type) {
    return type.isIndex() || isScalarType(type);
  };
  if (!op || !llvm::all_of(op->getOperandTypes(), isScalar) ||
      !llvm::all_of(op->getResultTypes(), isScalar))
    return false;
  return isScalarOp(op) || isa<arith::ConstantOp>(op) ||
         (isa<SelectOp>(op) && op->getResult(0).getType().isIndex()) ||
         isa<IndexCastOp, IndexCastUIOp, AddIOp, SubIOp, MulIOp, DivSIOp,
             DivUIOp, RemSIOp, RemUIOp, AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp,
             ShRUIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp, CmpIOp>(op);
}

static SmallVector<Value> getSources(LinalgOp op, Value value) {
  if (OpOperand *operand = getOperand(op, value))
    return SmallVector<Value>(!isa<ShapedType>(operand->get().getType()),
                              operand->get());
  SmallVector<Value> sources;
  if (isArithmetic(value.getDefiningOp()))
    sources = value.getDefiningOp()->getOperands();
  if (auto extract = value.getDefiningOp<tensor::ExtractOp>()) {
    AffineMap map = getMap(op, extract);
    for (auto [index, expr] : llvm::zip(extract.getIndices(), map.getResults()))
      if (isa<AffineSymbolExpr>(expr))
        sources.push_back(index);
  }
  return sources;
}

/// `scalars` and all that they are computed from, each after its sources.
static llvm::SetVector<Value> trace(LinalgOp op, ValueRange scalars) {
  llvm::SetVector<Value> traced;
  DenseSet<Value> opened;
  for (SmallVector<Value> stack(scalars); !stack.empty();) {
    if (opened.insert(stack.back()).second)
      llvm::append_range(stack, llvm::reverse(getSources(op, stack.back())));
    else
      traced.insert(stack.pop_back_val());
  }
  return traced;
}

static bool canCompute(LinalgOp op, Value value) {
  if (getOperand(op, value) || getLoop(op, value) ||
      isArithmetic(value.getDefiningOp()))
    return true;
  if (auto extract = value.getDefiningOp<tensor::ExtractOp>())
    return isImportable(extract.getTensor().getType());
  if (auto dim = value.getDefiningOp<tensor::DimOp>())
    return dim.getConstantIndex().has_value();
  return value.getType().isIndex() &&
         (!op || value.getParentBlock() != op.getBlock());
}

Value importing::findObstacle(LinalgOp op, ValueRange scalars) {
  for (Value value : trace(op, scalars))
    if (!canCompute(op, value))
      return value;
  return {};
}

bool importing::hasImportableParts(LinalgOp op) {
  for (OpOperand &operand : op->getOpOperands())
    if (!isScalarType(operand.get().getType()) &&
        !isImportable(operand, op.getMatchingIndexingMap(&operand)))
      return false;
  SmallVector<Value> scalars(op.getBlock()->getTerminator()->getOperands());
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (inner.getNumResults() != 1)
      return false;
    scalars.push_back(inner.getResult(0));
  }
  return !findObstacle(op, scalars);
}

bool importing::readsTensor(Value scalar) {
  return llvm::any_of(trace({}, scalar), [](Value value) {
    return value.getDefiningOp<tensor::ExtractOp>();
  });
}

llvm::SmallBitVector importing::findLoops(LinalgOp op, Value scalar) {
  llvm::SmallBitVector loops(op.getNumLoops());
  for (Value value : trace(op, scalar)) {
    if (OpOperand *operand = getOperand(op, value))
      loops |=
          getUnusedDimsBitVector(op.getMatchingIndexingMap(operand)).flip();
    else if (auto extract = value.getDefiningOp<tensor::ExtractOp>())
      loops |= getUnusedDimsBitVector(getMap(op, extract)).flip();
    else if (std::optional<unsigned> loop = getLoop(op, value))
      loops.set(*loop);
  }
  return loops;
}

//===----------------------------------------------------------------------===//
// The pointwise op
//===----------------------------------------------------------------------===//

namespace {
class Tabulator {
public:
  Tabulator(ImplicitLocOpBuilder &builder, LinalgOp op,
            ArrayRef<unsigned> loops)
      : b(builder), op(op), loops(loops) {}

  Value run(Value scalar, ArrayRef<int64_t> sizes) {
    llvm::SetVector<Value> values = trace(op, scalar);
    if (op)
      for (Value element : op.getBlock()->getArguments())
        if (values.contains(element))
          addInput(element);
    for (Value value : values)
      if (!getOperand(op, value))
        addInput(value);
    llvm::stable_sort(inputs, [](const Input &x, const Input &y) {
      return x.indexed > y.indexed;
    });

    SmallVector<int64_t> shape = getShape(sizes);
    if (inputs.size() == 1 && inputs[0].scalar == scalar &&
        !inputs[0].indexed &&
        getTensorType(inputs[0].tensor).getShape() == ArrayRef(shape))
      return inputs[0].tensor;
    return createPointwise(
        b, shape, llvm::map_to_vector(inputs, std::mem_fn(&Input::tensor)),
        [&](ValueRange arguments) {
          for (auto [input, argument] : llvm::zip(inputs, arguments))
            mapping.map(input.scalar, argument);
          for (Value value : values)
            mapping.map(value, compute(value));
          return mapping.lookup(scalar);
        },
        llvm::map_to_vector(inputs, std::mem_fn(&Input::indexed)));
  }

private:
  struct Input {
    Value scalar, tensor;
    unsigned indexed;
  };

  /// Adds the tensor that `value` is read from, if it is not computed.
  void addInput(Value value) {
    auto add = [&](Value tensor, AffineMap map) {
      inputs.push_back({value, alignTo(b, tensor, map, dropImplied(loops, map)),
                        map.getNumSymbols()});
    };
    auto count = [&](Value start, OpFoldResult size, AffineExpr index) {
      auto [shape, sizes] = decomposeMixedValues(size);
      add(IotaOp::create(b, RankedTensorType::get(shape, b.getI64Type()), start,
                         sizes),
          AffineMap::get(op ? op.getNumLoops() : 0, 0, index));
    };
    if (OpOperand *operand = getOperand(op, value)) {
      if (isa<ShapedType>(operand->get().getType()))
        add(operand->get(), op.getMatchingIndexingMap(operand));
    } else if (auto extract = value.getDefiningOp<tensor::ExtractOp>()) {
      AffineMap map = getMap(op, extract);
      add(cutToLoops(extract.getTensor(), map), map);
    } else if (std::optional<unsigned> loop = getLoop(op, value)) {
      count({}, getLoopSize(b, op, *loop), b.getAffineDimExpr(*loop));
    } else if (!isArithmetic(value.getDefiningOp())) {
      auto dim = value.getDefiningOp<tensor::DimOp>();
      count(dim ? b.createOrFold<tensor::DimOp>(dim.getSource(),
                                                *dim.getConstantIndex())
                : value,
            b.getIndexAttr(1), b.getAffineConstantExpr(0));
    }
  }

  /// Unlike an operand, a table may be longer than a loop that it follows.
  Value cutToLoops(Value table, AffineMap map) {
    SmallVector<OpFoldResult> sizes(map.getNumResults());
    for (auto [size, index] : llvm::zip(sizes, map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        size = getLoopSize(b, op, loop.getPosition());
    return cut(b, table, SmallVector<int64_t>(sizes.size()), sizes);
  }

  SmallVector<int64_t> getShape(ArrayRef<int64_t> declared) {
    SmallVector<int64_t> shape(loops.size(), 1);
    for (const Input &input : inputs)
      for (auto [size, own] :
           llvm::zip(llvm::reverse(shape),
                     llvm::reverse(getTensorType(input.tensor)
                                       .getShape()
                                       .drop_front(input.indexed))))
        if (own != 1)
          size = own;
    for (auto [size, given] : llvm::zip(shape, declared))
      if (size != 1 || ShapedType::isStatic(given))
        size = given;
    return shape;
  }

  Value compute(Value value) {
    SmallVector<Value> sources =
        llvm::map_to_vector(getSources(op, value), [&](Value source) {
          return mapping.lookupOrDefault(source);
        });
    Type type = value.getType().isIndex() ? b.getI64Type() : value.getType();
    if (Value argument = mapping.lookupOrNull(value))
      return sources.empty() ? argument
                             : LookupOp::create(b, type, argument, sources,
                                                /*wrap=*/false, Value());
    Operation *own = value.getDefiningOp();
    if (!own)
      return sources[0];
    if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(own))
      return convertScalarToDtype(b, own->getLoc(), sources[0], type,
                                  isa<arith::IndexCastUIOp>(own));
    if (auto index = dyn_cast<arith::ConstantIndexOp>(own))
      return arith::ConstantIntOp::create(b, index.value(), 64);
    Value copy = b.clone(*own, mapping)->getResult(0);
    copy.setType(type);
    return copy;
  }

  ImplicitLocOpBuilder &b;
  LinalgOp op;
  ArrayRef<unsigned> loops;
  SmallVector<Input> inputs;
  IRMapping mapping;
};
} // namespace

Value importing::tabulate(ImplicitLocOpBuilder &builder, LinalgOp op,
                          Value scalar, ArrayRef<unsigned> loops,
                          ArrayRef<int64_t> sizes) {
  return Tabulator(builder, op, loops).run(scalar, sizes);
}
