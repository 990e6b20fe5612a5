//===- SizeClass.cpp - Calls that one plan serves -------------------------===//

#include "lib/Compiler/SizeClass.h"

#include "mlir/IR/BuiltinTypeInterfaces.h"

using namespace bmmjit;
using namespace mlir;

/// A GPU's best schedule changes sooner than a CPU's.
static int64_t roundUp(int64_t size, bool gpu) {
  int64_t most = 4;
  while (most < size)
    most *= gpu && most >= 64 ? 2 : 4;
  return most;
}

SizeClass::SizeClass(const DLTensor &tensor, ArrayRef<int64_t> shape,
                     bool gpu) {
  constexpr int64_t kVector = 8;
  ArrayRef<int64_t> sizes = getShape(tensor);
  SmallVector<int64_t> strides = getStrides(tensor);
  for (auto [size, stated, stride] : llvm::zip(sizes, shape, strides)) {
    Dimension &dim = dims.emplace_back(Dimension{size, size});
    if (size <= 1)
      continue;
    if (ShapedType::isDynamic(stated))
      dim = {gpu && size % kVector == 0 ? kVector : 1, roundUp(size, gpu)};
    for (auto [inner, length, step] : llvm::enumerate(sizes, strides))
      if (length > 1 && step > 0 && length * step == stride)
        dim.after = int64_t(inner);
    dim.stride = dim.after < 0 ? stride : 0;
  }
}

AffineMap SizeClass::getExtents(MLIRContext *context) const {
  SmallVector<AffineExpr> extents;
  for (auto [index, dim] : llvm::enumerate(dims))
    extents.push_back(
        dim.multiple == dim.most
            ? getAffineConstantExpr(dim.most, context)
            : getAffineSymbolExpr(index, context).floorDiv(dim.multiple) %
                  (dim.most / dim.multiple + 1) * dim.multiple);
  for (Dimension dim : dims) {
    AffineExpr stride = getAffineConstantExpr(1, context);
    for (; dim.after >= 0; dim = dims[dim.after])
      stride = stride * getAffineSymbolExpr(dim.after, context);
    extents.push_back(stride * dim.stride);
  }
  return AffineMap::get(0, dims.size(), extents, context);
}

void SizeClass::appendKey(std::string &key) const {
  key.append(reinterpret_cast<const char *>(dims.data()), dims.size_in_bytes());
}
