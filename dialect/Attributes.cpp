//===- Attributes.cpp - Attributes of the bmm dialect ---------------------===//

#include "dialect/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

template <>
struct mlir::FieldParser<MNK> {
  static FailureOr<MNK> parse(AsmParser &parser) {
    SMLoc loc = parser.getCurrentLocation();
    SmallVector<int64_t> sizes;
    if (parser.parseDimensionList(sizes, /*allowDynamic=*/false,
                                  /*withTrailingX=*/false))
      return failure();
    if (sizes.size() != 3)
      return parser.emitError(loc, "expected three sizes, as in 128x256x64");
    return MNK{sizes[0], sizes[1], sizes[2]};
  }
};

#include "dialect/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Attributes.cpp.inc"

void BMMDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialect/Attributes.cpp.inc"
      >();
}

llvm::hash_code bmm::hash_value(const MNK &triple) {
  return llvm::hash_combine(triple.m, triple.n, triple.k);
}

raw_ostream &bmm::operator<<(raw_ostream &os, const MNK &triple) {
  return os << triple.m << 'x' << triple.n << 'x' << triple.k;
}

std::optional<int> bmm::parseTargetName(StringRef name) {
  if (llvm::is_contained({"cpu", "cpu_avx2", "cpu_avx512", "cpu_avx512_bf16",
                          "cpu_neon", "cpu_neon_bf16"},
                         name))
    return 0;
  if (name == "sm_90a")
    return 90;
  int capability = 0;
  if (!name.consume_front("sm_") || name.starts_with("0") ||
      name.getAsInteger(10, capability) || capability < 60 || capability > 199)
    return std::nullopt;
  return capability;
}

void bmm::printExtents(AsmPrinter &printer, ArrayRef<int64_t> extents) {
  printer << '[';
  llvm::interleaveComma(extents, printer, [&](int64_t extent) {
    if (ShapedType::isDynamic(extent))
      printer << '?';
    else
      printer << extent;
  });
  printer << ']';
}

ParseResult bmm::parseExtents(AsmParser &parser,
                              SmallVectorImpl<int64_t> &extents) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    extents.push_back(ShapedType::kDynamic);
    return succeeded(parser.parseOptionalQuestion())
               ? ParseResult::success()
               : parser.parseInteger(extents.back());
  });
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   Family, MNK tile, MNK workers,
                                   int64_t stages, int64_t split, MNK cluster,
                                   bool, bool, Repack, bool, MNK block,
                                   Repack) {
  // The bound keeps every product of a few of these inside 64 bits.
  constexpr int64_t kLimit = 1 << 15;
  for (int64_t value :
       {tile.m, tile.n, tile.k, workers.m, workers.n, workers.k, stages, split,
        cluster.m, cluster.n, cluster.k, block.m, block.n, block.k})
    if (value < 1 || value > kLimit)
      return emitError() << "a schedule's numbers must be from 1 to " << kLimit
                         << ", but one is " << value;
  return success();
}

LogicalResult PartsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                DenseI64ArrayAttr, int64_t step, int64_t most) {
  if (step < 1 || step > 1 << 30 || most < 0 || most > 1 << 15)
    return emitError() << "parts need a step from 1 to 2^30, and are at most "
                          "2^15";
  return success();
}

AffineExpr PartsAttr::getLength(AffineExpr total) const {
  if (!getMost() || total == 0)
    return getAffineConstantExpr(getStep(), getContext());
  return total.ceilDiv(getStep() * getMost()) * getStep();
}

LogicalResult TargetAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name, int64_t cores, int64_t mhz,
                                 int64_t l2Bytes, int64_t gbPerS) {
  if (!parseTargetName(name))
    return emitError() << "unknown target '" << name << "'; " << kTargetHint;
  for (int64_t figure : {cores, mhz, l2Bytes, gbPerS})
    if (figure < 0 || figure > INT32_MAX)
      return emitError() << "a target's figure is out of range: " << figure;
  return success();
}

LogicalResult GroupsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t loop, int64_t most) {
  if (loop < 1 || loop > 3 || most < 1 || most > kMaxGroups)
    return emitError() << "up to " << kMaxGroups << " groups divide M, N or K";
  return success();
}

LogicalResult RemapAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                AffineMapAttr attr, int64_t run) {
  AffineMap map = attr.getValue();
  if (map.getNumSymbols() || map.getNumResults() != map.getNumDims() ||
      !llvm::isPowerOf2_64(run))
    return emitError() << "a remap has an index for each loop, and its run is "
                          "a power of two";
  for (auto [loop, index] : llvm::enumerate(map.getResults()))
    if (std::optional<Digits> digits = Digits::parse(index);
        !digits || digits->empty() || !digits->isAdditiveOver(run) ||
        llvm::any_of(*digits, [&](Digit d) { return d.loop != loop; }))
      return emitError() << "index " << loop << " must be a sum of digits of "
                         << "that loop, which treat all runs alike";
  return success();
}

Digits RemapAttr::getDigits(unsigned loop) const {
  if (!*this)
    return {};
  Digits digits = *Digits::parse(getMap().getValue().getResult(loop));
  llvm::sort(digits, [](Digit a, Digit b) { return a.every < b.every; });
  return digits.isPlain() ? Digits() : digits;
}

RemapAttr RemapAttr::select(ArrayRef<int64_t> order) const {
  if (!*this)
    return {};
  SmallVector<AffineExpr> indices;
  for (auto [to, from] : llvm::enumerate(order)) {
    AffineExpr loop = getAffineDimExpr(to, getContext());
    indices.push_back(from < 0
                          ? loop
                          : getMap().getValue().getResult(from).replace(
                                getAffineDimExpr(from, getContext()), loop));
  }
  auto map = AffineMap::get(order.size(), 0, indices, getContext());
  return map.isIdentity()
             ? RemapAttr()
             : get(getContext(), AffineMapAttr::get(map), getRun());
}

LogicalResult AccessAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Type element, ArrayRef<int64_t> strides,
                                 int64_t vector, int64_t terms,
                                 int64_t siblings, Type as, FoldAttr, bool,
                                 bool iota, int64_t indexed, int64_t ownN,
                                 int64_t ownK, GroupsAttr groups,
                                 RemapAttr remap) {
  if (groups && (!element.isInteger(32) || iota || indexed || remap))
    return emitError() << "the ends of groups are plain i32";
  if (remap && remap.getMap().getValue().getNumDims() != strides.size())
    return emitError() << "a remap has a loop for each stride";
  if (std::min(ownN, ownK) < 0 || std::max(ownN, ownK) > kMaxChainWidth)
    return emitError() << "an input's own loop is at most " << kMaxChainWidth
                       << " long";
  if (iota && (!element.isInteger(64) || siblings || terms != 1))
    return emitError() << "an iota is plain i64";
  if (indexed < 0 || indexed > 64)
    return emitError() << "a table has up to 64 indexed dimensions";
  if (!isScalarType(element))
    return emitError() << "unsupported element type " << element;
  if (vector > 16 || !llvm::isPowerOf2_64(vector) ||
      vector * getByteWidth(element) > 16)
    return emitError() << "a vector is a power of two of at most 16 bytes";
  if (siblings < 0 || siblings >= kMaxProducts)
    return emitError() << "a factor has fewer than " << kMaxProducts
                       << " siblings";
  if (as && !isFactorType(as, true) && !isFactorType(as, false))
    return emitError() << "a factor cannot be multiplied as " << as;
  if (terms < 1 || terms > kMaxTerms)
    return emitError() << "a factor has from 1 to " << kMaxTerms << " terms";
  return success();
}

LogicalResult
TensorMapAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      std::optional<unsigned> buffer,
                      std::optional<unsigned> result, Type, AffineMapAttr sizes,
                      AffineMapAttr strides, DenseI64ArrayAttr box) {
  if (buffer.has_value() == result.has_value())
    return emitError() << "a tensor map names either a buffer or a result";
  int64_t rank = sizes.getValue().getNumResults();
  if (rank < 1 || rank > 5 || box.size() != rank ||
      strides.getValue().getNumResults() + 1 != rank)
    return emitError() << "a tensor map has 1 to 5 sizes, as many box sizes "
                          "and one stride fewer";
  return success();
}
