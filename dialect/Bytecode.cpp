//===- Bytecode.cpp - The properties of bmm.fused, as bytes ---------------===//
//
// The fields of format 1 keep their order. An op that has later ones writes
// them first, as a dictionary, which no field of format 1 can be taken for.
//
//===----------------------------------------------------------------------===//

#include "dialect/Ops.h"

#include "mlir/Bytecode/Encoding.h"

using namespace mlir;
using namespace mlir::bmm;
using bytecode::kNativePropertiesODSSegmentSize;

LogicalResult FusedOp::readProperties(DialectBytecodeReader &reader,
                                      OperationState &state) {
  auto &fields = state.getOrAddProperties<Properties>();
  Attribute first;
  if (failed(reader.readOptionalAttribute(first)))
    return failure();
  if (auto later = dyn_cast_or_null<DictionaryAttr>(first)) {
    fields.each = later.getAs<UnitAttr>("each");
    fields.parts = later.getAs<ArrayAttr>("parts");
    fields.cut = later.getAs<CutAttr>("cut");
    if (failed(reader.readOptionalAttribute(first)))
      return failure();
  }
  fields.combiner = dyn_cast_or_null<CombinerAttr>(first);
  if (first != fields.combiner)
    return reader.emitError("expected a combiner, not ") << first;
  if (failed(reader.readAttribute(fields.maps)))
    return failure();

  std::array<int32_t, 3> lists = {};
  MutableArrayRef<int32_t> segments = lists;
  bool native = reader.getBytecodeVersion() >= kNativePropertiesODSSegmentSize;
  if (DenseI32ArrayAttr listed; !native) {
    if (failed(reader.readAttribute(listed)) ||
        listed.size() != std::ssize(segments))
      return reader.emitError("expected the sizes of 3 lists of operands");
    llvm::copy(listed.asArrayRef(), segments.begin());
  }
  if (failed(reader.readOptionalAttribute(fields.precision)) ||
      failed(reader.readOptionalAttribute(fields.schedule)) ||
      (native && failed(reader.readSparseArray(segments))))
    return failure();
  // An op has the ends of groups if it has a cut.
  fields.operandSegmentSizes = {lists[0], lists[1], bool(fields.cut), lists[2]};
  return success();
}

void FusedOp::writeProperties(DialectBytecodeWriter &writer) {
  const Properties &fields = getProperties();
  NamedAttrList later;
  if (fields.each)
    later.set("each", fields.each);
  if (fields.parts)
    later.set("parts", fields.parts);
  if (fields.cut)
    later.set("cut", fields.cut);
  if (!later.empty())
    writer.writeOptionalAttribute(later.getDictionary(getContext()));
  writer.writeOptionalAttribute(fields.combiner);
  writer.writeAttribute(fields.maps);

  auto [factors, modifiers, ends, inputs] = fields.operandSegmentSizes;
  std::array lists = {factors, modifiers, inputs};
  ArrayRef<int32_t> segments = lists;
  bool native = writer.getBytecodeVersion() >= kNativePropertiesODSSegmentSize;
  if (!native)
    writer.writeAttribute(DenseI32ArrayAttr::get(getContext(), segments));
  writer.writeOptionalAttribute(fields.precision);
  writer.writeOptionalAttribute(fields.schedule);
  if (native)
    writer.writeSparseArray(segments);
}
