//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//

#include "tools/bmm-run/Npy.h"

#include "dialect/ScalarRegion.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace bmmjit;
using namespace llvm;
using reference::Tensor;

constexpr StringLiteral kMagic = "\x93NUMPY";

static mlir::Type getStoredType(mlir::Type element) {
  return element.isBF16() || mlir::bmm::isFp8(element)
             ? mlir::Float32Type::get(element.getContext())
             : element;
}

/// As in "f4".
static std::string getTypeCode(mlir::Type type) {
  return formatv("{0}{1}",
                 type.isInteger(1)  ? 'b'
                 : type.isInteger() ? 'i'
                                    : 'f',
                 mlir::bmm::getByteWidth(type));
}

/// Whether a file of the type `code` holds the bits of a type that NumPy lacks.
static bool holdsBits(StringRef code, StringRef header, mlir::Type element) {
  // bmm-run 0.1 wrote "f1" for both kinds of fp8. NumPy's headers end in ", }".
  if (code == "f1" && header.contains(")}"))
    return mlir::bmm::isFp8(element);
  // The codes that ml_dtypes gives.
  return element.isBF16() ? code == "V2"
         : isa<mlir::Float8E4M3FNType>(element)
             ? code == "V1"
             : isa<mlir::Float8E5M2Type>(element) && code == "f1";
}

/// What follows `key` in the header, which is a Python dict.
static StringRef findValue(StringRef header, StringRef key) {
  return header.split(key).second.split(':').second.ltrim();
}

static std::optional<SmallVector<int64_t>> parseShape(StringRef text) {
  if (!text.consume_front("(") || !text.contains(')'))
    return std::nullopt;
  SmallVector<int64_t> shape;
  for (StringRef size : split(text.split(')').first, ','))
    if (!size.trim().empty() &&
        (size.trim().getAsInteger(10, shape.emplace_back()) ||
         shape.back() < 0))
      return std::nullopt;
  return shape;
}

static Tensor fromFortranOrder(const Tensor &stored) {
  Tensor tensor = stored;
  auto reversed = to_vector(reverse(stored.shape));
  auto from = mlir::computeStrides(reversed);
  auto to = to_vector(reverse(mlir::computeStrides(stored.shape)));
  for (auto [index, scalar] : enumerate(stored.data))
    tensor.data[mlir::linearize(mlir::delinearize(int64_t(index), from), to)] =
        scalar;
  return tensor;
}

Expected<Array> bmmjit::parseNpy(StringRef bytes, mlir::Type element) {
  if (!bytes.consume_front(kMagic))
    return fail(BMM_INVALID_ARGUMENT, "not a .npy file");
  if (!bytes.empty() && (bytes[0] < 1 || bytes[0] > 3))
    return fail(BMM_INVALID_ARGUMENT,
                "it has format version {0}; versions 1 to 3 can be read",
                int(uint8_t(bytes[0])));
  size_t start = bytes.starts_with("\x01") ? 4 : 6;
  size_t length = bytes.size() < start ? 0
                  : start == 4 ? support::endian::read16le(bytes.data() + 2)
                               : support::endian::read32le(bytes.data() + 2);
  if (bytes.size() < start + length)
    return fail(BMM_INVALID_ARGUMENT, "the file is truncated in its header");
  StringRef header = bytes.substr(start, length),
            data = bytes.substr(start + length);
  StringRef descr = findValue(header, "descr").substr(1).take_until([](char c) {
    return c == '\'' || c == '"';
  });
  std::optional<SmallVector<int64_t>> shape =
      parseShape(findValue(header, "shape"));
  if (descr.size() < 2 || !shape)
    return fail(BMM_INVALID_ARGUMENT, "the header is malformed");

  std::string code = descr.drop_front().str();
  bool isUnsigned = code[0] == 'u';
  if (isUnsigned)
    code[0] = 'i';
  mlir::Type stored = element;
  if (!holdsBits(code, header, element)) {
    stored = getStoredType(element);
    if (code != getTypeCode(stored))
      return fail(BMM_INVALID_ARGUMENT,
                  "it holds '{0}'{1}, but {2} needs '<{3}'", descr,
                  code == "f1" ? " (float8_e5m2)" : "", element,
                  getTypeCode(stored));
  }
  size_t width = mlir::bmm::getByteWidth(stored);
  // An empty array has strides too, and they must not overflow either.
  uint64_t span = width;
  for (uint64_t size : *shape)
    span = SaturatingMultiply(span, std::max<uint64_t>(size, 1));
  constexpr size_t kNumPysMaxRank = 64;
  if (span > INT64_MAX || shape->size() > kNumPysMaxRank)
    return fail(BMM_INVALID_ARGUMENT, "its shape is too large");
  uint64_t needed = is_contained(*shape, 0) ? 0 : span;
  if (data.size() < needed)
    return fail(
        BMM_INVALID_ARGUMENT,
        "the file is truncated: its shape needs {0} bytes, but it has {1}",
        needed, data.size());

  std::string little = data.take_front(needed).str();
  for (size_t at = 0; descr.front() == '>' && at < needed; at += width)
    std::reverse(&little[at], &little[at] + width);
  Tensor tensor = Tensor::unpack(stored, *shape, little);
  if (findValue(header, "fortran_order").starts_with("True"))
    tensor = fromFortranOrder(tensor);
  tensor.element = element;
  if (stored != element)
    for (reference::Scalar &scalar : tensor.data)
      scalar.real = reference::roundTo(element, scalar.real);
  return Array{std::move(tensor), isUnsigned};
}

std::string bmmjit::formatNpy(Tensor tensor) {
  tensor.element = getStoredType(tensor.element);
  std::string header = "{'descr': '<" + getTypeCode(tensor.element) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.shape)
    header += std::to_string(size) + ",";
  header += ")}";
  // The data start at a multiple of 64 bytes.
  constexpr size_t kPrefix = 10;
  header.resize(alignTo(kPrefix + header.size() + 1, 64) - kPrefix - 1, ' ');
  header += '\n';
  char version[4] = {1, 0};
  support::endian::write16le(version + 2, header.size());
  return kMagic.str() + std::string(version, 4) + header + tensor.pack();
}
