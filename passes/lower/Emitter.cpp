//===- Emitter.cpp - Writing kernels as C++ expressions -------------------===//

#include "passes/lower/Emitter.h"

#include "dialect/ScalarRegion.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::arith;

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

static bool isFloat(Val value) {
  return isa<FloatType>(value.getElementType());
}

Type Val::getElementType() const { return getElementTypeOrSelf(getType()); }

int64_t Val::getWidth() const {
  auto vector = dyn_cast<VectorType>(getType());
  return vector ? vector.getNumElements() : 1;
}

Val Val::like(double value) const {
  return (isFloat(*this) ? Term(value) : Term(int64_t(value))).beside(*this);
}

Val Val::to(Type element) const {
  if (element == getElementType())
    return *this;
  Type type = withElement(getType(), element);
  bool widens = element.getIntOrFloatBitWidth() >
                getElementType().getIntOrFloatBitWidth();
  if (isFloat(*this))
    return widens ? owner->emit<ExtFOp>(type, *this)
                  : owner->emit<TruncFOp>(type, *this);
  if (isa<FloatType>(element))
    return owner->emit<SIToFPOp>(type, *this);
  return widens ? owner->emit<ExtSIOp>(type, *this)
                : owner->emit<TruncIOp>(type, *this);
}

Val Val::bitcast(Type element) const {
  return owner->emit<BitcastOp>(withElement(getType(), element), *this);
}

Val Val::operator[](int64_t index) const {
  if (!isa<VectorType>(getType()))
    return *this;
  return owner->emit<vector::ExtractOp>(*this, index);
}

Val Val::operator-() const { return owner->emit<NegFOp>(*this); }

Val Term::beside(Val other) const {
  if (value)
    return value;
  Type element = other.getElementType();
  TypedAttr scalar = isFloat(other)
                         ? TypedAttr(FloatAttr::get(element, real))
                         : TypedAttr(IntegerAttr::get(element, integer));
  if (auto vector = dyn_cast<VectorType>(other.getType()))
    return other.emitter().constant(
        DenseElementsAttr::get(vector, Attribute(scalar)));
  return other.emitter().constant(scalar);
}

static std::pair<Val, Val> unify(Val lhs, Term term) {
  Val rhs = term.beside(lhs);
  if (lhs.getType().isInteger(64))
    return {lhs, rhs.to(lhs.getType())};
  if (rhs.getType().isInteger(64))
    return {lhs.to(rhs.getType()), rhs};
  return {lhs, rhs};
}

template <typename IntOp, typename FloatOp = IntOp>
static Val binary(Val lhs, Term rhs) {
  auto [a, b] = unify(lhs, rhs);
  return isFloat(a) ? a.emitter().emit<FloatOp>(a, b)
                    : a.emitter().emit<IntOp>(a, b);
}

static Val compare(Val lhs, Term rhs, CmpIPredicate ifInt,
                   CmpFPredicate ifFloat) {
  auto [a, b] = unify(lhs, rhs);
  return isFloat(a) ? a.emitter().emit<CmpFOp>(ifFloat, a, b)
                    : a.emitter().emit<CmpIOp>(ifInt, a, b);
}

namespace mlir::bmm {

Val operator+(Val lhs, Term rhs) { return binary<AddIOp, AddFOp>(lhs, rhs); }
Val operator-(Val lhs, Term rhs) { return binary<SubIOp, SubFOp>(lhs, rhs); }
Val operator*(Val lhs, Term rhs) { return binary<MulIOp, MulFOp>(lhs, rhs); }
Val operator/(Val lhs, Term rhs) { return binary<DivUIOp, DivFOp>(lhs, rhs); }
Val operator%(Val lhs, Term rhs) { return binary<RemUIOp>(lhs, rhs); }
Val operator&(Val lhs, Term rhs) { return binary<AndIOp>(lhs, rhs); }
Val operator|(Val lhs, Term rhs) { return binary<OrIOp>(lhs, rhs); }
Val operator^(Val lhs, Term rhs) { return binary<XOrIOp>(lhs, rhs); }
Val operator<<(Val lhs, Term rhs) { return binary<ShLIOp>(lhs, rhs); }
Val operator>>(Val lhs, Term rhs) { return binary<ShRSIOp>(lhs, rhs); }
Val min(Val lhs, Term rhs) { return binary<MinSIOp>(lhs, rhs); }

Val operator<(Val lhs, Term rhs) {
  return compare(lhs, rhs, CmpIPredicate::slt, CmpFPredicate::OLT);
}

Val operator>(Val lhs, Term rhs) {
  return compare(lhs, rhs, CmpIPredicate::sgt, CmpFPredicate::OGT);
}

Val equal(Val lhs, Term rhs) {
  return compare(lhs, rhs, CmpIPredicate::eq, CmpFPredicate::OEQ);
}

Val unequal(Val lhs, Term rhs) {
  return compare(lhs, rhs, CmpIPredicate::ne, CmpFPredicate::UNE);
}

Val ceilDiv(Val lhs, Term rhs) { return (lhs + (rhs.beside(lhs) - 1)) / rhs; }

Val select(Val condition, Val ifTrue, Term ifFalse) {
  auto [a, b] = unify(ifTrue, ifFalse);
  return a.emitter().emit<SelectOp>(condition, a, b);
}

Val fma(Val a, Term b, Term c) {
  if (!isFloat(a))
    return a * b + c;
  return a.emitter().emit<math::FmaOp>(a, b.beside(a), c.beside(a));
}

Val concat(ArrayRef<Val> parts) {
  if (parts.size() == 1 && isa<VectorType>(parts[0].getType()))
    return parts[0];
  SmallVector<Value> elements;
  for (Val part : parts)
    for (int64_t index = 0; index < part.getWidth(); ++index)
      elements.push_back(part[index]);
  return parts[0].emitter().emit<vector::FromElementsOp>(
      VectorType::get(std::ssize(elements), parts[0].getElementType()),
      elements);
}

Val slice(Val vector, int64_t offset, int64_t width) {
  if (width == vector.getWidth())
    return vector;
  return vector.emitter().emit<vector::ShuffleOp>(
      vector, vector, llvm::to_vector(llvm::seq(offset, offset + width)));
}

Val splat(Val scalar, int64_t width) {
  return scalar.emitter().emit<vector::BroadcastOp>(
      VectorType::get(width, scalar.getType()), scalar);
}

Val countFrom(Val first, int64_t width) {
  Vals steps;
  for (int64_t i = 0; i < width; ++i)
    steps.push_back(Term(i).beside(first));
  return splat(first, width) + concat(steps);
}

Val anyOf(Val mask) {
  Emitter &e = mask.emitter();
  if (mask.getWidth() == 1)
    return mask[0];
  return unequal(
      e.emit<LLVM::BitcastOp>(e.getIntegerType(mask.getWidth()), mask), 0);
}

Val pin(Val value) {
  Emitter &e = value.emitter();
  Type type = value.getElementType();
  Vals elements;
  for (int64_t i = 0; i < value.getWidth(); ++i)
    elements.push_back(e.assemble("",
                                  type.isF64()   ? "=d,0"
                                  : type.isF32() ? "=f,0"
                                                 : "=r,0",
                                  value[i], type));
  return concat(elements);
}

Val advance(Val pointer, Term offset, Type element) {
  Emitter &e = pointer.emitter();
  return e.emit<LLVM::GEPOp>(pointer.getType(),
                             element ? element : e.getI8Type(), pointer,
                             ValueRange{offset.beside(e.i32(0))});
}

static unsigned getByteSize(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return getByteWidth(getElementTypeOrSelf(type)) *
         (vector ? vector.getNumElements() : 1);
}

Val load(Val pointer, Type type) {
  return pointer.emitter().emit<LLVM::LoadOp>(type, pointer, getByteSize(type));
}

void store(Val pointer, Val value) {
  LLVM::StoreOp::create(pointer.emitter(), value, pointer,
                        getByteSize(value.getType()));
}

} // namespace mlir::bmm

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

Vals Carried::get() const {
  return llvm::to_vector(llvm::make_pointee_range(variables));
}

void Carried::set(ArrayRef<Val> values) const {
  for (auto [variable, value] : llvm::zip_equal(variables, values))
    *variable = value;
}

Emitter::Emitter(Location loc, Block *entry)
    : ImplicitLocOpBuilder(loc, loc.getContext()), entry(entry) {
  setInsertionPointToEnd(entry);
}

Val Emitter::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    known = ConstantOp::create(*this, value);
  }
  return {*this, known};
}

Val Emitter::assemble(const Twine &text, const Twine &constraints,
                      ArrayRef<Val> operands, Type type) {
  return {*this, LLVM::InlineAsmOp::create(
                     *this, type, unwrap(operands), text.str(),
                     constraints.str(), /*has_side_effects=*/true,
                     /*is_align_stack=*/false, LLVM::TailCallKind::None,
                     LLVM::AsmDialectAttr(), ArrayAttr())
                     .getRes()};
}

Val Emitter::callIntrinsic(const Twine &name, Type type,
                           ArrayRef<Val> operands) {
  return {*this, LLVM::CallIntrinsicOp::create(*this, type, getStringAttr(name),
                                               unwrap(operands))
                     .getResult(0)};
}

Vals Emitter::wrap(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value v) { return Val(*this, v); });
}

SmallVector<Type> Emitter::fill(Region &region, function_ref<Vals()> body) {
  InsertionGuard guard(*this);
  createBlock(&region);
  auto yield = scf::YieldOp::create(*this, unwrap(body()));
  return llvm::to_vector(yield.getOperandTypes());
}

void Emitter::when(Val condition, function_ref<void()> body) {
  auto op = scf::IfOp::create(*this, TypeRange(), condition,
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  fill(op.getThenRegion(), [&] { return body(), Vals(); });
}

void Emitter::when(Val condition, const Carried &carried,
                   function_ref<void()> body) {
  Vals before = carried.get();
  carried.set(branch(
      condition, [&] { return body(), carried.get(); },
      [&] { return before; }));
}

Vals Emitter::branch(Val condition, function_ref<Vals()> ifTrue,
                     function_ref<Vals()> ifFalse) {
  // The result types are known only once a region is built.
  Region thenRegion, elseRegion;
  SmallVector<Type> types = fill(thenRegion, ifTrue);
  fill(elseRegion, ifFalse);
  auto op = scf::IfOp::create(*this, types, condition, /*addThenBlock=*/false,
                              /*addElseBlock=*/false);
  op.getThenRegion().takeBody(thenRegion);
  op.getElseRegion().takeBody(elseRegion);
  return wrap(op.getResults());
}

Vals Emitter::choose(Val index, int64_t count,
                     function_ref<Vals(int64_t)> body) {
  auto bisect = [&](auto &self, int64_t begin, int64_t end) -> Vals {
    if (end - begin == 1)
      return body(begin);
    int64_t middle = (begin + end) / 2;
    return branch(
        index < middle, [&] { return self(self, begin, middle); },
        [&] { return self(self, middle, end); });
  };
  return bisect(bisect, 0, count);
}

Vals Emitter::loop(Term begin, Val end, Term step, ArrayRef<Val> initial,
                   function_ref<Vals(Val, Vals)> body) {
  Val first = begin.beside(end).to(end.getType());
  Val stride = step.beside(end).to(end.getType());
  auto op = scf::ForOp::create(*this, first, end, stride, unwrap(initial),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  scf::YieldOp::create(*this, unwrap(body({*this, op.getInductionVar()},
                                          wrap(op.getRegionIterArgs()))));
  return wrap(op.getResults());
}

void Emitter::loop(Term begin, Val end, Term step,
                   function_ref<void(Val)> body) {
  loop(begin, end, step, Vals(),
       [&](Val index, const Vals &) { return body(index), Vals(); });
}

void Emitter::loop(Term begin, Val end, Term step, const Carried &carried,
                   function_ref<void(Val)> body) {
  carried.set(
      loop(begin, end, step, carried.get(), [&](Val index, const Vals &values) {
        carried.set(values);
        body(index);
        return carried.get();
      }));
}

void Emitter::spinWhile(function_ref<Val(Val)> condition) {
  Type type = getI32Type();
  auto op = scf::WhileOp::create(*this, type, ValueRange(i32(0)));
  InsertionGuard guard(*this);
  auto enter = [&](Region &region) {
    return Val(*this, createBlock(&region, {}, type, getLoc())->getArgument(0));
  };
  Val count = enter(op.getBefore());
  scf::ConditionOp::create(*this, condition(count), count);
  scf::YieldOp::create(*this, enter(op.getAfter()) + 1);
}

void bmm::tidy(Operation *function) {
  IRRewriter rewriter(function->getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() && isOpTriviallyDead(op))
      op->erase();
  });
}
