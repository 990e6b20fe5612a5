//===- KernelOps.cpp - Kernels and their launches -------------------------===//

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

static SmallVector<Type> getElementTypes(ArrayAttr accesses) {
  return llvm::map_to_vector(accesses.getAsRange<AccessAttr>(),
                             [](AccessAttr a) { return a.getElement(); });
}

LogicalResult KernelOp::verify() {
  if (failed(TargetAttr::verify([&] { return emitOpError(); }, getTarget(), 0,
                                0, 0, 0)))
    return failure();
  size_t loops = getSizes().size();
  if (loops < (getPartial() ? 4 : 3))
    return emitOpError("needs sizes for M, N, K and, if partial, the parts");
  if (llvm::any_of(getSizes(), [](int64_t size) {
        return size < 1 && ShapedType::isStatic(size);
      }))
    return emitOpError("static sizes must be positive");
  SmallVector<Type> factors = getElementTypes(getFactors());
  if (factors.size() > 2 || !llvm::all_equal(factors) ||
      !llvm::all_of(factors, llvm::IsaPred<FloatType>))
    return emitOpError("takes at most two factors, of one float type");
  if (factors.size() != 1 && getCombiner() != Combiner::Add)
    return emitOpError("only a lone factor can be reduced by max or min");
  if (getOutputs().empty())
    return emitOpError("needs an output");
  for (ArrayAttr accesses : {getFactors(), getInputs(), getOutputs()})
    for (auto access : accesses.getAsRange<AccessAttr>())
      if (access.getStrides().size() != loops)
        return emitOpError() << access << " must have " << loops << " strides";
      else if (access.getTerms() != 1 && accesses != getFactors())
        return emitOpError("only a factor can have terms");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  SmallVector<Type> arguments = getElementTypes(getInputs());
  if (!getFactors().empty())
    arguments.insert(arguments.begin(),
                     getSumType(getElementTypes(getFactors())[0]));
  return verifyScalarRegion(*this, arguments, getElementTypes(getOutputs()));
}

LogicalResult LaunchOp::verify() {
  size_t dynamic = 0;
  for (Value result : getResults())
    dynamic += getTensorType(result).getNumDynamicDims();
  if (getResultSizes().getNumResults() != dynamic)
    return emitOpError("needs a result size for each ? of the results");
  if (getBlocks().getNumResults() != 1)
    return emitOpError("needs one number of blocks");

  SmallVector<AffineMap> maps = {getBlocks(), getScalars(), getResultSizes()};
  for (auto tensorMap : getTensorMaps().getAsRange<TensorMapAttr>()) {
    if (uint64_t(tensorMap.getBuffer()) >=
        getBuffers().size() + getNumResults())
      return emitOpError() << "has no buffer " << tensorMap.getBuffer();
    maps.push_back(tensorMap.getSizes().getValue());
    maps.push_back(tensorMap.getStrides().getValue());
  }
  for (AffineMap map : maps)
    if (map.getNumDims() != 0 || map.getNumSymbols() != getSymbols().size())
      return emitOpError() << "maps must take " << getSymbols().size()
                           << " symbols and no dimensions";
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!isa_and_nonnull<KernelOp, ModuleOp>(
          symbols.lookupNearestSymbolFrom(*this, getKernelAttr())))
    return emitOpError() << getKernelAttr() << " is not a kernel";
  return success();
}
