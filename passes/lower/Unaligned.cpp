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

Val bmm::loadMasked(Val address, Type element, int64_t width, Val count) {
  Emitter &e = address.emitter();
  auto type = VectorType::get(width, element);
  return e.emit<LLVM::MaskedLoadOp>(type, address, getMask(count, width),
                                    e.zero(type), /*alignment=*/1u);
}

Val bmm::loadFirst(Val address, Type element, int64_t width, Val count) {
  Emitter &e = address.emitter();
  Type moved = getMovedType(element);
  auto masked = [&] { return Vals{loadMasked(address, moved, width, count)}; };
  auto whole = [&] { return Vals{loadVector(address, moved, width)}; };
  // Even a full mask is slow: on Zen, a stream of masked loads runs at a third
  // of memory's speed.
  return (count ? e.branch(count < width, masked, whole) : whole())[0].bitcast(
      element);
}

void bmm::storeFirst(Val address, Val vector, Val count) {
  Emitter &e = address.emitter();
  int64_t width = vector.getWidth();
  vector = vector.bitcast(getMovedType(vector.getElementType()));
  auto masked = [&] {
    LLVM::MaskedStoreOp::create(e, vector, address, getMask(count, width),
                                /*alignment=*/1);
    return Vals();
  };
  auto whole = [&] { return storeVector(address, vector), Vals(); };
  count ? e.branch(count < width, masked, whole) : whole();
}

/// x86 has a permutation that takes the table from one or two registers.
Val bmm::loadEach(const Target &target, Val table, Type element, int64_t count,
                  Val indices) {
  Emitter &e = table.emitter();
  int64_t lanes = target.isGpu() || target.isa->architecture != "x86_64"
                      ? 0
                      : target.isa->vectorBytes / 4;
  Vals found;
  if (!lanes || count > 16 || getByteWidth(element) > 4 ||
      indices.getWidth() % lanes) {
    for (int64_t i = 0; i < indices.getWidth(); ++i) {
      Val address = advance(table, indices[i], element);
      found.push_back(target.isGpu() ? load(address, element)
                                     : loadScalar(address, element));
    }
    return concat(found);
  }
  Type bits = e.getIntegerType(element.getIntOrFloatBitWidth());
  Val words = loadVector(table, bits, count).to(e.getI32Type());
  words = concat({words, splat(e.i32(0), 17 - count)});
  for (int64_t first = 0; first < indices.getWidth(); first += lanes) {
    Val own = slice(indices, first, lanes);
    auto permute = [&](int64_t from) {
      return e.callIntrinsic(lanes == 16 ? "llvm.x86.avx512.permvar.si.512"
                                         : "llvm.x86.avx2.permd",
                             own.getType(), {slice(words, from, lanes), own});
    };
    found.push_back(count > lanes
                        ? select(own < lanes, permute(0), permute(lanes))
                        : permute(0));
  }
  return concat(found).to(bits).bitcast(element);
}
