//===- Dialect.cpp - Registration and dialect attributes ------------------===//

#include "dialect/Convoy.h"
#include "dialect/HeadStart.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::bmm;

static void printSizes(AsmPrinter &printer, Operation *,
                       DenseI64ArrayAttr sizes) {
  printExtents(printer, sizes);
}

static ParseResult parseSizes(AsmParser &parser, DenseI64ArrayAttr &sizes) {
  SmallVector<int64_t> extents;
  if (parseExtents(parser, extents))
    return failure();
  sizes = parser.getBuilder().getDenseI64ArrayAttr(extents);
  return success();
}

#include "dialect/Dialect.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.cpp.inc"

void BMMDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "dialect/Ops.cpp.inc"
      >();
}

LogicalResult BMMDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attr) {
  if (auto kernel = dyn_cast<KernelOp>(op)) {
    if (attr.getName() == kFence && isa<UnitAttr>(attr.getValue()))
      return success();
    if (attr.getName() == kSettled) {
      auto factor = dyn_cast<IntegerAttr>(attr.getValue());
      if (!factor || !factor.getType().isSignlessInteger(64) ||
          uint64_t(factor.getInt()) >= kernel.getFactors().size())
        return op->emitError() << kSettled << " must be the number of a factor";
      return success();
    }
  }
  bool wellTyped =
      (attr.getName() == kTarget && isa<TargetAttr>(attr.getValue())) ||
      (attr.getName() == kExactRounding && isa<UnitAttr>(attr.getValue()));
  auto module = dyn_cast<ModuleOp>(op);
  bool isKernels = isa<KernelOp>(op) ||
                   (module && !module.getBody()->empty() &&
                    llvm::all_of(*module.getBody(), llvm::IsaPred<KernelOp>));
  if ((wellTyped && module) || (attr.getName() == kConvoy && isKernels))
    return success();
  return op->emitError() << "unexpected attribute " << attr.getName()
                         << "; a module may have " << kTarget
                         << " = #bmm.target<...> and " << kExactRounding;
}

LogicalResult BMMDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned index,
                                                   NamedAttribute attr) {
  auto emitError = [&] {
    return op->emitError() << "argument " << index << ": ";
  };
  auto function = dyn_cast<FunctionOpInterface>(op);
  auto type = dyn_cast_or_null<RankedTensorType>(
      function ? function.getArgumentTypes()[index] : Type());
  if (!type || !isScalarType(type.getElementType()))
    return emitError() << attr.getName() << " describes a tensor argument";

  if (attr.getName() == kStrides) {
    auto strides = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
    if (!strides || strides.size() != type.getRank())
      return emitError() << kStrides << " must be an array<i64> of length "
                         << type.getRank();
    return success();
  }
  if (attr.getName() == kAlign) {
    auto align = dyn_cast<IntegerAttr>(attr.getValue());
    int64_t least = getByteWidth(type.getElementType());
    if (!align || !align.getType().isSignlessInteger(64) ||
        !llvm::isPowerOf2_64(align.getInt()) || align.getInt() < least)
      return emitError() << kAlign << " must be a power of two, at least "
                         << least;
    return success();
  }
  if (attr.getName() == kExtents) {
    auto extents = dyn_cast<AffineMapAttr>(attr.getValue());
    if (AffineMap map = extents ? extents.getValue() : AffineMap();
        !map || map.getNumDims() || map.getNumSymbols() != type.getRank() ||
        map.getNumResults() != 2 * type.getRank())
      return emitError() << kExtents << " must map " << type.getRank()
                         << " symbols to as many sizes and strides";
    return success();
  }
  if (attr.getName() == kResult) {
    auto result = dyn_cast<IntegerAttr>(attr.getValue());
    if (!result || !result.getType().isSignlessInteger(64) ||
        uint64_t(result.getInt()) >= function.getNumResults())
      return emitError() << kResult << " must be the number of a result";
    auto written =
        dyn_cast<RankedTensorType>(function.getResultTypes()[result.getInt()]);
    if (!written || written.getElementType() != type.getElementType() ||
        failed(verifyCompatibleShape(written, type)))
      return emitError() << type << " cannot hold result " << result.getInt();
    for (unsigned other = 0; other < index; ++other)
      if (function.getArgAttr(other, kResult) == result)
        return emitError() << "argument " << other << " has that result too";
    return success();
  }
  if ((attr.getName() == kOverlaps || attr.getName() == kBits) &&
      isa<UnitAttr>(attr.getValue()))
    return success();
  return emitError() << "unknown attribute " << attr.getName();
}

std::optional<unsigned> bmm::getTiedResult(BlockArgument argument) {
  auto function =
      dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  if (!function || !argument.getOwner()->isEntryBlock())
    return std::nullopt;
  auto result = function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                                       BMMDialect::kResult);
  return result ? std::optional<unsigned>(result.getInt()) : std::nullopt;
}

bool bmm::mayOverlap(Operation *function) {
  auto typed = cast<FunctionOpInterface>(function);
  return llvm::any_of(llvm::seq(typed.getNumArguments()), [&](unsigned index) {
    return typed.getArgAttr(index, BMMDialect::kOverlaps);
  });
}
