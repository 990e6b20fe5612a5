//===- Dialect.cpp - Registration and dialect attributes ------------------===//

#include "dialect/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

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
  bool wellTyped =
      (attr.getName() == kTarget && isa<TargetAttr>(attr.getValue())) ||
      (attr.getName() == kExactRounding && isa<UnitAttr>(attr.getValue()));
  if (wellTyped && isa<ModuleOp>(op))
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
  return emitError() << "unknown attribute " << attr.getName();
}
