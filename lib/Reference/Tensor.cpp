//===- Tensor.cpp - The interpreter's values ------------------------------===//

#include "lib/Reference/Tensor.h"

#include "dialect/ScalarRegion.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;

static APFloat convert(double value, Type type) {
  APFloat result(value);
  bool inexact = false;
  result.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &inexact);
  return result;
}

double reference::roundTo(Type type, double value) {
  if (type.isF64())
    return value;
  return type.isF32() ? static_cast<float>(value)
                      : convert(value, type).convertToDouble();
}

int64_t reference::wrapTo(Type type, uint64_t value) {
  return llvm::SignExtend64(value, type.getIntOrFloatBitWidth());
}

Tensor::Tensor(Type element, ArrayRef<int64_t> shape)
    : element(element), shape(shape), data(llvm::product_of(shape)) {}

Tensor Tensor::unpack(Type element, ArrayRef<int64_t> shape, StringRef bytes) {
  Tensor tensor(element, shape);
  size_t width = bmm::getByteWidth(element);
  for (auto [index, scalar] : llvm::enumerate(tensor.data)) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + index * width, width);
    if (auto type = dyn_cast<FloatType>(element))
      scalar.real = APFloat(type.getFloatSemantics(), APInt(8 * width, bits))
                        .convertToDouble();
    else
      scalar.integer = wrapTo(element, element.isInteger(1) ? bits != 0 : bits);
  }
  return tensor;
}

std::string Tensor::pack() const {
  size_t width = bmm::getByteWidth(element);
  std::string bytes(data.size() * width, '\0');
  for (auto [index, scalar] : llvm::enumerate(data)) {
    uint64_t bits =
        isFloat()
            ? convert(scalar.real, element).bitcastToAPInt().getZExtValue()
        : element.isInteger(1) ? scalar.integer & 1
                               : scalar.integer;
    std::memcpy(&bytes[index * width], &bits, width);
  }
  return bytes;
}
