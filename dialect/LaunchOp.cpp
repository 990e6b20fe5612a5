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

static LogicalResult verifyCount(LaunchOp op, StringRef what, size_t given,
                                 size_t taken) {
  if (given == taken)
    return success();
  return op.emitOpError() << "has " << given << " " << what << ", but "
                          << op.getKernelAttr() << " takes " << taken;
}

static LogicalResult verifyTensorMaps(LaunchOp op, const Signature &signature) {
  if (failed(verifyCount(op, "tensor maps", op.getTensorMaps().size(),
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
    if (Type element = parameter.access.getElement();
        element != map.getElement() &&
        !(element.isF32() && map.getElement().isTF32()))
      return op.emitOpError()
             << "passes a tensor map of " << map.getElement() << " as "
             << parameter.name << ", which is of " << element;
  }
  return success();
}

static LogicalResult verifyAgainst(LaunchOp op, KernelOp kernel) {
  Signature signature(kernel);
  size_t written = signature.countWritten();
  if (failed(verifyCount(op, "operands", op.getBuffers().size(),
                         signature.pointers.size() - written)) ||
      failed(verifyCount(op, "results", op.getNumResults(), written)) ||
      failed(verifyCount(op, "scalars", op.getScalars().getNumResults(),
                         signature.numbers.size())) ||
      failed(verifyCount(op, "blocks in a cluster", op.getCluster(),
                         kernel.getSchedule().getCluster().volume())))
    return failure();
  for (auto [tensor, parameter] :
       llvm::zip(op.getPointers(), signature.pointers)) {
    // A factor of split precision is written four elements at a time.
    Type element = getTensorType(tensor).getElementType();
    if (parameter.access && element != parameter.access.getElement() &&
        !(parameter.role == Role::Factor && element.isInteger(64)))
      return op.emitOpError()
             << "passes a tensor of " << element << " as " << parameter.name
             << ", which is of " << parameter.access.getElement();
  }
  // A kernel of format 1 does not say which operands are mapped.
  return signature.tensorMaps.empty() &&
                 kernel.getSchedule().getFamily() == Family::Wgmma
             ? success()
             : verifyTensorMaps(op, signature);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *callee = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (auto kernel = dyn_cast_or_null<KernelOp>(callee))
    return verifyAgainst(*this, kernel);
  if (!isa_and_nonnull<ModuleOp>(callee))
    return emitOpError() << getKernelAttr() << " is not a kernel";
  return success();
}
