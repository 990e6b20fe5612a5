//===- Unaligned.cpp - Loads and stores at any address, under masks -------===//

#include "passes/lower/Unaligned.h"

using namespace mlir;
using namespace mlir::bmm;

/// LLVM would take 16-bit floats through f32, and call a library to come back.
static Type getMovedType(Type element) {
  return isHalf(element) ? IntegerType::get(element.getContext(), 16) : element;
}

Val bmm::loadScalar(Val address, Type element) {
  return address.emitter().emit<LLVM::LoadOp>(element, address,
                                              /*alignment=*/1u);
}

Val bmm::loadVector(Val address, Type element, int64_t width) {
  return address.emitter().emit<LLVM::LoadOp>(VectorType::get(width, element),
                                              address, /*alignment=*/1u);
}

void bmm::storeVector(Val address, Val vector) {
  LLVM::StoreOp::create(address.emitter(), vector, address, /*alignment=*/1);
}

Val bmm::getMask(Val count, int64_t width) {
  Emitter &e = count.emitter();
  Val lanes = e.constant(
      e.getI32VectorAttr(llvm::to_vector(llvm::seq(int32_t(width)))));
  return lanes < splat(min(count, width).to(e.getI32Type()), width);
}

Val bmm::loadFirst(const Target &target, Val address, Type element,
                   int64_t width, Val count) {
  Emitter &e = address.emitter();
  auto type = VectorType::get(width, getMovedType(element));
  auto masked = [&]() -> Vals {
    return {e.emit<LLVM::MaskedLoadOp>(type, address, getMask(count, width),
                                       e.zero(type), /*alignment=*/1u)};
  };
  auto whole = [&]() -> Vals {
    return {loadVector(address, type.getElementType(), width)};
  };
  Vals loaded = !count                 ? whole()
                : target.isa->hasMasks ? masked()
                                       : e.branch(count < width, masked, whole);
  return loaded[0].bitcast(element);
}

void bmm::storeFirst(const Target &target, Val address, Val vector, Val count) {
  Emitter &e = address.emitter();
  int64_t width = vector.getWidth();
  vector = vector.bitcast(getMovedType(vector.getElementType()));
  auto masked = [&] {
    LLVM::MaskedStoreOp::create(e, vector, address, getMask(count, width),
                                /*alignment=*/1);
    return Vals();
  };
  auto whole = [&] { return storeVector(address, vector), Vals(); };
  if (!count)
    whole();
  else if (target.isa->hasMasks)
    masked();
  else
    e.branch(count < width, masked, whole);
}
