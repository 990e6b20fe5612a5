//===- LaunchOp.cpp - One run of a kernel ---------------------------------===//

#include "dialect/Signature.h"

using namespace mlir;
using namespace mlir::bmm;

SmallVector<Value> LaunchOp::getPointers() {
  return llvm::to_vector(llvm::concat<Value>(getBuffers(), getResults()));
}

unsigned LaunchOp::findPointer(TensorMapAttr map) {
  return map.getResult() ? getBuffers().size() + *map.getResult()
                         : *map.getBuffer();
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
    if (tensorMap.getResult() >= getNumResults())
      return emitOpError() << "has no result " << *tensorMap.getResult();
    if (tensorMap.getBuffer() >= getBuffers().size() + getNumResults())
      return emitOpError() << "has no buffer " << *tensorMap.getBuffer();
    maps.push_back(tensorMap.getSizes().getValue());
    maps.push_back(tensorMap.getStrides().getValue());
  }
  for (AffineMap map : maps)
    if (map.getNumDims() != 0 || map.getNumSymbols() != getSymbols().size())
      return emitOpError() << "maps must take " << getSymbols().size()
                           << " symbols and no dimensions";
  return success();
}

LogicalResult LaunchOp::verifyCount(StringRef what, size_t given,
                                    size_t taken) {
  if (given == taken)
    return success();
  return emitOpError() << "has " << given << " " << what << ", but "
                       << getKernelAttr() << " takes " << taken;
}

static LogicalResult verifyTensorMaps(LaunchOp op, const Signature &signature) {
  if (failed(op.verifyCount("tensor maps", op.getTensorMaps().size(),
                            signature.tensorMaps.size())))
    return failure();
  for (auto [map, parameter] :
       llvm::zip(op.getTensorMaps().getAsRange<TensorMapAttr>(),
                 signature.tensorMaps)) {
    if (unsigned given = op.findPointer(map);
        given != signature.findBuffer(parameter))
      return op.emitOpError()
             << "passes a tensor map of " << signature.pointers[given].name
             << " as " << parameter.name;
    if (Type element = parameter.access.getElement(); !map.holds(element))
      return op.emitOpError()
             << "passes a tensor map of " << map.getElement() << " as "
             << parameter.name << ", which is of " << element;
  }
  return success();
}

LogicalResult KernelOp::verifyLaunch(Operation *launch) {
  auto op = cast<LaunchOp>(launch);
  Signature signature(*this);
  size_t written = signature.countWritten();
  if (failed(op.verifyCount("operands", op.getBuffers().size(),
                            signature.pointers.size() - written)) ||
      failed(op.verifyCount("results", op.getNumResults(), written)) ||
      failed(op.verifyCount("scalars", op.getScalars().getNumResults(),
                            signature.numbers.size())) ||
      failed(op.verifyCount("blocks in a cluster", op.getCluster(),
                            getSchedule().getCluster().volume())))
    return failure();
  for (auto [tensor, parameter] :
       llvm::zip(op.getPointers(), signature.pointers)) {
    Type element = getTensorType(tensor).getElementType();
    if (parameter.access && !canPass(element, parameter.access.getElement()))
      return op.emitOpError()
             << "passes a tensor of " << element << " as " << parameter.name
             << ", which is of " << parameter.access.getElement();
  }
  // A kernel of format 1 does not say which operands are mapped.
  return signature.tensorMaps.empty() ? success()
                                      : verifyTensorMaps(op, signature);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *callee = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (auto kernel = dyn_cast_or_null<LaunchableOpInterface>(callee))
    return kernel.verifyLaunch(*this);
  if (!isa_and_nonnull<ModuleOp>(callee))
    return emitOpError() << getKernelAttr() << " is not a kernel";
  return success();
}
