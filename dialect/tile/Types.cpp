//===- Types.cpp - Types of the tile dialect ------------------------------===//

#include "dialect/tile/Grid.h"
#include "dialect/tile/Ops.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

using Complain = function_ref<InFlightDiagnostic()>;

/// Far more than a multiprocessor holds, and little enough for any product.
constexpr int64_t kMaxExtent = 4096;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

llvm::hash_code tile::hash_value(const Shape &shape) {
  return llvm::hash_combine(shape.rows, shape.columns, shape.element);
}

llvm::hash_code tile::hash_value(const Layout &layout) {
  return llvm::hash_combine(layout.spread, layout.runRows, layout.runColumns,
                            layout.threads, layout.step);
}

static ParseResult parsePair(AsmParser &parser, int64_t &rows, int64_t &columns,
                             bool withTrailingX) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> sizes;
  if (parser.parseDimensionList(sizes, /*allowDynamic=*/false, withTrailingX))
    return failure();
  if (sizes.size() != 2)
    return parser.emitError(loc, "expected rows x columns");
  rows = sizes[0], columns = sizes[1];
  return success();
}

template <>
struct mlir::FieldParser<Shape> {
  static FailureOr<Shape> parse(AsmParser &parser) {
    Shape shape{};
    if (parsePair(parser, shape.rows, shape.columns, true) ||
        parser.parseType(shape.element))
      return failure();
    return shape;
  }
};

template <>
struct mlir::FieldParser<Layout> {
  static FailureOr<Layout> parse(AsmParser &parser) {
    SMLoc loc = parser.getCurrentLocation();
    StringRef name;
    if (parser.parseKeyword(&name))
      return failure();
    std::optional<Spread> spread = symbolizeSpread(name);
    if (!spread)
      return parser.emitError(loc, "a layout is mma, wgmma, fma or dealt");
    Layout layout{*spread};
    if (*spread >= Spread::Fma &&
        (parser.parseLess() ||
         parsePair(parser, layout.runRows, layout.runColumns, false) ||
         (*spread == Spread::Dealt &&
          (parser.parseComma() || parser.parseInteger(layout.threads))) ||
         parser.parseGreater()))
      return failure();
    if (succeeded(parser.parseOptionalComma()) &&
        (parser.parseKeyword("step") || parser.parseEqual() ||
         parser.parseInteger(layout.step)))
      return failure();
    return layout;
  }
};

namespace mlir::bmm::tile {
static AsmPrinter &operator<<(AsmPrinter &printer, const Shape &shape) {
  return printer << shape.rows << "x" << shape.columns << "x" << shape.element;
}

static AsmPrinter &operator<<(AsmPrinter &printer, const Layout &layout) {
  printer << stringifySpread(layout.spread);
  if (layout.spread >= Spread::Fma) {
    printer << "<" << layout.runRows << "x" << layout.runColumns;
    if (layout.spread == Spread::Dealt)
      printer << ", " << layout.threads;
    printer << ">";
  }
  return layout.step == 1 ? printer : printer << ", step = " << layout.step;
}
} // namespace mlir::bmm::tile

#include "dialect/tile/Enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/tile/Types.cpp.inc"

void TileDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialect/tile/Types.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Rules
//===----------------------------------------------------------------------===//

static LogicalResult verifyElement(Complain complain, Type element) {
  if (!isScalarType(element))
    return complain() << "tiles cannot hold " << element;
  return success();
}

static bool isExtent(int64_t extent) {
  return extent >= 1 && extent <= kMaxExtent;
}

static LogicalResult verifyShape(Complain complain, Shape shape) {
  if (!isExtent(shape.rows) || !isExtent(shape.columns))
    return complain() << "a tile has 1 to " << kMaxExtent
                      << " rows and columns";
  return verifyElement(complain, shape.element);
}

static bool isSwizzle(int64_t bytes) {
  return llvm::is_contained({32, 64, 128}, bytes);
}

LogicalResult PointerType::verify(Complain complain, Type element) {
  return verifyElement(complain, element);
}

LogicalResult TensorMapType::verify(Complain complain, Shape box,
                                    int64_t rank) {
  if (failed(verifyShape(complain, box)))
    return failure();
  if (rank < 2 || rank > 5)
    return complain() << "a tensor map has 2 to 5 dimensions";
  if (box.rows > 256 || !isSwizzle(box.columns * getByteWidth(box.element)))
    return complain() << "a box has at most 256 lines, of 32, 64 or 128 bytes";
  return success();
}

LogicalResult ViewType::verify(Complain complain, Type element,
                               ArrayRef<int64_t> strides, int64_t vector, bool,
                               RemapAttr remap) {
  if (strides.size() != 2 ||
      (remap && remap.getMap().getValue().getNumDims() != 2))
    return complain() << "a view has two strides";
  if (failed(verifyElement(complain, element)))
    return failure();
  if (!llvm::isPowerOf2_64(vector) || vector > 16 / getByteWidth(element))
    return complain() << "a vector is a power of two, of at most 16 bytes";
  return success();
}

LogicalResult SharedType::verify(Complain complain, Shape shape,
                                 bool transposed, int64_t pitch,
                                 int64_t swizzle) {
  if (failed(verifyShape(complain, shape)))
    return failure();
  int64_t length = transposed ? shape.rows : shape.columns,
          lines = transposed ? shape.columns : shape.rows;
  if (!pitch == !swizzle)
    return complain() << "a tile has either a pitch or a swizzle";
  if (pitch && (pitch < length || pitch > 2 * kMaxExtent))
    return complain() << "the pitch must hold a line of " << length;
  if (swizzle && (!isSwizzle(swizzle) || lines % 8 ||
                  length * getByteWidth(shape.element) % swizzle))
    return complain() << "a swizzle is 32, 64 or 128 bytes, and needs whole "
                         "slabs of a multiple of 8 lines";
  return success();
}

int64_t SharedType::getBytes() const {
  return countLines() * (getPitch() ? getPitch() : getLength()) *
         getElementBytes();
}

int64_t SharedType::getOffset(int64_t row, int64_t column) const {
  int64_t line = getTransposed() ? column : row, swizzle = getSwizzle(),
          byte = (getTransposed() ? row : column) * getElementBytes();
  if (!swizzle)
    return line * getLineBytes() + byte;
  int64_t offset =
      (byte / swizzle * countLines() + line) * swizzle + byte % swizzle;
  return offset ^ (offset / 128 % (swizzle / 16) * 16);
}

LogicalResult FragmentType::verify(Complain complain, Shape shape,
                                   Layout layout) {
  if (failed(verifyShape(complain, shape)))
    return failure();
  auto isRun = [](int64_t run) {
    return llvm::isPowerOf2_64(run) && run <= 16;
  };
  if (!isRun(layout.runRows) || !isRun(layout.runColumns))
    return complain() << "a run is a power of two, up to 16";
  if (!isExtent(layout.step) ||
      (layout.step > 1 && layout.spread != Spread::Fma))
    return complain() << "only fma has a step, which is positive";
  int64_t rows = layout.spread == Spread::Wgmma ? 64 : 16, columns = 8;
  if (layout.spread >= Spread::Fma)
    rows = layout.runRows, columns = layout.runColumns;
  if (layout.spread == Spread::Fma)
    rows *= 4, columns *= 8;
  bool dealt = layout.spread == Spread::Dealt;
  if (dealt && (std::min(rows, columns) > 1 || !isExtent(layout.threads) ||
                layout.threads % kWarpSize))
    return complain() << "runs along one dimension are dealt to whole warps";
  if ((shape.rows % rows && (dealt || shape.rows > 1)) ||
      (shape.columns % columns && (dealt || shape.columns > 1)))
    return complain() << "this layout needs a multiple of " << rows << "x"
                      << columns;
  return success();
}

LogicalResult PendingType::verify(Complain complain, Shape shape) {
  if ((!shape.element.isF32() && !shape.element.isInteger(32)) ||
      !isExtent(shape.rows) || shape.rows % 64 || shape.columns < 8 ||
      shape.columns % 8 || shape.columns > 256)
    return complain() << "wgmma's sums are f32 or i32, in a multiple of 64x8 "
                         "with at most 256 columns";
  return success();
}

LogicalResult SlotType::verify(Complain complain, int64_t stages) {
  if (!isExtent(stages))
    return complain() << "a ring has 1 to " << kMaxExtent << " stages";
  return success();
}

LogicalResult RingType::verify(Complain complain, int64_t stages,
                               ArrayRef<Type> tiles) {
  if (!llvm::all_of(tiles, llvm::IsaPred<SharedType>))
    return complain() << "a stage holds tiles in shared memory";
  return SlotType::verify(complain, stages);
}

int64_t RingType::getOffset(size_t tile) const {
  int64_t offset = 0, strictest = 16;
  for (auto [index, each] : llvm::enumerate(getTiles())) {
    auto type = cast<SharedType>(each);
    int64_t align = std::max<int64_t>(8 * type.getSwizzle(), 16);
    offset = int64_t(llvm::alignTo(offset, align));
    if (index == tile)
      return offset;
    offset += type.getBytes();
    strictest = std::max(strictest, align);
  }
  return int64_t(llvm::alignTo(offset, strictest));
}
