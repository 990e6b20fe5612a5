//===- Tensor.cpp - The interpreter's values ------------------------------===//

#include "lib/Reference/Tensor.h"

#include "dialect/ScalarRegion.h"

#include <bit>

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
  Format format(element);
  for (auto [index, scalar] : llvm::enumerate(tensor.data))
    scalar = format.read(bytes.data() + index * format.width);
  return tensor;
}

std::string Tensor::pack() const {
  Format format(element);
  std::string bytes(data.size() * format.width, '\0');
  for (auto [index, scalar] : llvm::enumerate(data))
    format.write(scalar, &bytes[index * format.width]);
  return bytes;
}

Format::Format(Type element)
    : element(element), width(bmm::getByteWidth(element)),
      semantics(isa<FloatType>(element)
                    ? &cast<FloatType>(element).getFloatSemantics()
                    : nullptr) {}

Scalar Format::read(const char *bytes) const {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, width);
  if (!semantics)
    return {.integer =
                wrapTo(element, element.isInteger(1) ? bits != 0 : bits)};
  // A kernel's interpreter reads each factor many times, and APFloat is slow.
  if (semantics == &APFloat::IEEEhalf())
    return {.real = double(std::bit_cast<_Float16>(uint16_t(bits)))};
  if (semantics == &APFloat::BFloat() || width == 4)
    return {.real = std::bit_cast<float>(uint32_t(bits << (32 - 8 * width)))};
  return {.real =
              APFloat(*semantics, APInt(8 * width, bits)).convertToDouble()};
}

void Format::write(Scalar scalar, char *bytes) const {
  uint64_t bits =
      semantics ? convert(scalar.real, element).bitcastToAPInt().getZExtValue()
      : element.isInteger(1) ? scalar.integer & 1
                             : scalar.integer;
  std::memcpy(bytes, &bits, width);
}

Tensor reference::multiplyAdd(const Tensor &lhs, const Tensor &rhs,
                              Tensor sums) {
  int64_t m = lhs.shape.end()[-2], k = lhs.shape.back(), n = rhs.shape.back();
  bool real = sums.isFloat();
  for (int64_t row = 0; row * n < std::ssize(sums.data); ++row)
    for (int64_t i = 0; i < k; ++i) {
      Scalar left = lhs.data[row * k + i];
      const Scalar *right = &rhs.data[(row / m * k + i) * n];
      for (int64_t column = 0; column < n; ++column)
        if (Scalar &sum = sums.data[row * n + column]; real)
          sum.real += left.real * right[column].real;
        else
          sum.integer += left.integer * right[column].integer;
    }
  for (Scalar &sum : sums.data)
    sum = fitTo(sums.element, sum);
  return sums;
}

Tensor reference::widen(Tensor tensor, Type element) {
  if (!tensor.isFloat() && isa<FloatType>(element))
    for (Scalar &scalar : tensor.data)
      scalar = {.real = double(scalar.integer)};
  tensor.element = element;
  return tensor;
}

Scalar reference::fitTo(Type type, Scalar scalar) {
  return isa<FloatType>(type) ? Scalar{.real = roundTo(type, scalar.real)}
                              : Scalar{.integer = wrapTo(type, scalar.integer)};
}
