//===- Arguments.cpp - The tensors of a call ------------------------------===//

#include "lib/Runtime/Arguments.h"

using namespace bmmjit;
using namespace llvm;

SmallVector<int64_t> bmmjit::getStrides(const DLTensor &tensor) {
  if (tensor.strides)
    return {tensor.strides, tensor.strides + tensor.ndim};
  SmallVector<int64_t> strides(tensor.ndim, 1);
  for (int dim = tensor.ndim - 1; dim > 0; --dim)
    strides[dim - 1] = int64_t(uint64_t(strides[dim]) * tensor.shape[dim]);
  return strides;
}

std::string bmmjit::getTypeName(DLDataType dtype) {
  std::string bits = std::to_string(dtype.bits);
  switch (dtype.lanes == 1 ? dtype.code : -1) {
  case kDLBool:
    return "i1";
  case kDLInt:
  case kDLUInt:
    return "i" + bits;
  case kDLFloat:
    return "f" + bits;
  case kDLBfloat:
    return "bf" + bits;
  case kDLFloat8_e4m3fn:
    return "f8E4M3FN";
  case kDLFloat8_e5m2:
    return "f8E5M2";
  case kDLComplex:
    return "complex" + bits;
  default:
    return formatv("dlpack({0}, {1}, {2})", int(dtype.code), bits, dtype.lanes);
  }
}

static std::string describe(DLDataType dtype, ArrayRef<int64_t> shape) {
  std::string text = "tensor<";
  for (int64_t size : shape)
    text += (size < 0 ? "?" : std::to_string(size)) + "x";
  return text + getTypeName(dtype) + ">";
}

static DLDevice normalize(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
    return {kDLCPU, 0};
  // DLPack gives managed memory the number 0, whichever GPU it was made for.
  if (device.device_type == kDLCUDAManaged && device.device_id)
    return {kDLCUDA, device.device_id};
  return device;
}

static std::string describe(DLDevice device) {
  if (device.device_type == kDLCPU)
    return "cpu";
  if (device.device_type == kDLCUDA)
    return formatv("cuda:{0}", device.device_id);
  if (device.device_type == kDLCUDAManaged)
    return "cuda (managed)";
  return formatv("a device of DLPack type {0}", int(device.device_type));
}

Expected<DLDevice> bmmjit::getDevice(Arguments arguments) {
  DLDevice common = {kDLCPU, 0};
  size_t witness = 0;
  for (auto [index, tensor] : enumerate(arguments)) {
    DLDevice device = normalize(tensor.device);
    DLDeviceType type = device.device_type;
    if (type != kDLCPU && type != kDLCUDA && type != kDLCUDAManaged)
      return fail(BMM_INVALID_ARGUMENT,
                  "argument {0} is on {1}; only cpu and cuda are supported",
                  index, describe(device));
    if (index == 0 ||
        (type == kDLCUDA && common.device_type == kDLCUDAManaged)) {
      common = device;
      witness = index;
    }
    if (type == kDLCUDAManaged && common.device_type == kDLCUDA)
      continue;
    if (type != common.device_type || device.device_id != common.device_id)
      return fail(BMM_INVALID_ARGUMENT,
                  "argument {0} is on {1}, but argument {2} is on {3}", index,
                  describe(device), witness, describe(common));
  }
  return common;
}

Error bmmjit::checkSigns(Arguments arguments, ArrayRef<Sign> signs) {
  for (auto [index, tensor, sign] : enumerate(arguments, signs)) {
    bool isUnsigned = tensor.dtype.code == kDLUInt;
    if ((isUnsigned || tensor.dtype.code == kDLInt) &&
        sign == (isUnsigned ? Sign::Signed : Sign::Unsigned))
      return fail(BMM_INVALID_ARGUMENT,
                  "argument {0} has the wrong dtype: it holds {1}int{2}, but "
                  "the program reads it as {3}",
                  index, isUnsigned ? "u" : "", int(tensor.dtype.bits),
                  isUnsigned ? "signed" : "unsigned");
  }
  return Error::success();
}

/// Whether no count of bytes and no offset can overflow.
static bool isAddressable(const DLTensor &tensor) {
  constexpr double kMaxElements = 0x1p48;
  double elements = 1, span = 0;
  for (auto [size, stride] : zip(getShape(tensor), getStrides(tensor))) {
    elements *= double(std::max<int64_t>(size, 1));
    span += std::abs(double(stride)) * double(std::max<int64_t>(size - 1, 0));
  }
  return std::max(elements, span) <= kMaxElements;
}

Error bmmjit::checkArgument(Arguments arguments, size_t index, DLDataType dtype,
                            ArrayRef<int64_t> shape) {
  const DLTensor &tensor = arguments[index];
  bool rightType = getTypeName(tensor.dtype) == getTypeName(dtype);
  if (!rightType ||
      !equal(getShape(tensor), shape, [](int64_t size, int64_t wanted) {
        return size >= 0 && (wanted < 0 || size == wanted);
      }))
    return fail(
        BMM_INVALID_ARGUMENT,
        "argument {0} has the wrong {1}: it is a {2}, but must be a {3}", index,
        rightType ? "shape" : "dtype", describe(tensor.dtype, getShape(tensor)),
        describe(dtype, shape));
  if (!isAddressable(tensor))
    return fail(BMM_INVALID_ARGUMENT,
                "argument {0} has or spans more than 2^48 elements", index);
  if (normalize(tensor.device).device_type != kDLCPU && !isEmpty(tensor) &&
      getAlignment(tensor) < dtype.bits / 8)
    return fail(BMM_INVALID_ARGUMENT,
                "argument {0} is not aligned to the size of its elements, "
                "which a GPU needs",
                index);
  return Error::success();
}
