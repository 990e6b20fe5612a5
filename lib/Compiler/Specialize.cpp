//===- Specialize.cpp - Fitting a function to a call ----------------------===//

#include "lib/Compiler/Specialize.h"

#include "lib/Compiler/PlanBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;

using llvm::Error;

static void addDestinations(func::FuncOp function) {
  Builder b(function);
  for (auto [result, type] : llvm::enumerate(function.getResultTypes()))
    (void)function.insertArgument(
        function.getNumArguments(), type,
        b.getDictionaryAttr(
            {{BMMDialect::kResult, b.getI64IntegerAttr(int64_t(result))}}),
        function.getLoc());
}

/// Writes the sizes and offsets that are known into the types and the ops.
static void refine(func::FuncOp function, ShapeAnalysis &shapes) {
  auto refineType = [&](Value value) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType()))
      value.setType(type.clone(getShape(shapes.getSizes(value))));
  };
  auto dropKnown = [&](MutableOperandRange indices) {
    indices.assign(
        llvm::filter_to_vector(OperandRange(indices), [&](Value index) {
          return !getConstant(shapes.getIndex(index));
        }));
  };
  llvm::for_each(function.getArguments(), refineType);
  for (Operation &op : function.front()) {
    llvm::for_each(op.getResults(), refineType);
    if (std::optional<MutableOperandRange> sizes = getSizeOperands(&op))
      dropKnown(*sizes);
    TypeSwitch<Operation *>(&op)
        .Case<SliceOp, InsertOp>([&](auto window) {
          window.setStaticOffsets(
              getShape(shapes.getIndices(window.getMixedOffsets())));
          dropKnown(window.getOffsetsMutable());
        })
        .Case([&](IotaOp iota) {
          OpBuilder b(iota);
          if (auto start = iota.getStart()
                               ? getConstant(shapes.getIndex(iota.getStart()))
                               : std::nullopt)
            iota.getStartMutable().assign(
                arith::ConstantIndexOp::create(b, op.getLoc(), *start));
        })
        .Case([](LaunchOp launch) {
          launch.setResultSizes(launch.getResultSizes().getSliceMap(0, 0));
        });
  }
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(),
      function.front().getTerminator()->getOperandTypes()));
}

Error bmmjit::specialize(Unit &unit, func::FuncOp function, Arguments arguments,
                         bool overlaps, ArrayRef<SizeClass> classes) {
  bool isLowered = !function.getOps<LaunchOp>().empty();
  if (isLowered && (overlaps || arguments.size() > function.getNumArguments()))
    return fail(BMM_INVALID_ARGUMENT,
                "a function that launches kernels takes no tensors "
                "for its results, and none that overlap");
  if (arguments.size() > function.getNumArguments())
    addDestinations(function);

  ShapeAnalysis shapes(function);
  Builder b(unit.getContext());
  // Setting one argument's attributes would copy the list of all.
  SmallVector<DictionaryAttr> all;
  for (auto [index, argument, tensor] :
       llvm::enumerate(function.getArguments(), arguments)) {
    RankedTensorType type = getTensorType(argument);
    if (Error error =
            checkArgument(arguments, index, getDataType(type.getElementType()),
                          type.getShape()))
      return error;
    NamedAttrList attrs(function.getArgAttrDict(index));
    attrs.erase(BMMDialect::kExtents);
    if (classes.empty()) {
      shapes.bind(argument, getShape(tensor));
      attrs.set(BMMDialect::kStrides,
                b.getDenseI64ArrayAttr(getStrides(tensor)));
    } else {
      attrs.set(BMMDialect::kExtents,
                AffineMapAttr::get(classes[index].getExtents(b.getContext())));
    }
    // Only a CPU takes less than an element's alignment, and it needs none.
    attrs.set(BMMDialect::kAlign,
              b.getI64IntegerAttr(
                  isEmpty(tensor)
                      ? 16
                      : std::max(getAlignment(tensor),
                                 getByteWidth(type.getElementType()))));
    if (overlaps && getTiedResult(argument))
      attrs.set(BMMDialect::kOverlaps, b.getUnitAttr());
    all.push_back(attrs.getDictionary(b.getContext()));
  }
  // A launch has its strides among its scalars, so the arguments must fit it.
  if (!isLowered)
    function.setAllArgAttrs(all);
  if (failed(shapes.run()))
    return unit.takeError(BMM_INVALID_ARGUMENT);
  for (auto [source, dim] : shapes.getSymbols())
    if (!isa<BlockArgument>(source)) {
      emitError(source.getLoc(),
                "this size does not follow from the sizes of the arguments");
      return unit.takeError();
    }
  refine(function, shapes);
  return Error::success();
}
