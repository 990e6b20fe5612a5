//===- KernelOps.cpp - All that one binary depends on ---------------------===//

#include "dialect/Chain.h"

using namespace mlir;
using namespace mlir::bmm;

static SmallVector<Type> getStoredTypes(ArrayAttr accesses) {
  return llvm::map_to_vector(
      accesses.getAsRange<AccessAttr>(), [](AccessAttr a) {
        return getArgumentType(a.getElement(), a.getIndexed());
      });
}

static SmallVector<Type> getFactorTypes(KernelOp op) {
  return llvm::map_to_vector(
      op.getFactors().getAsRange<AccessAttr>(),
      [](AccessAttr a) { return a.getAs() ? a.getAs() : a.getElement(); });
}

GroupsAttr KernelOp::getGroups() {
  ArrayRef<Attribute> modifiers = getModifiers().getValue();
  return modifiers.empty() ? GroupsAttr()
                           : cast<AccessAttr>(modifiers.back()).getGroups();
}

LogicalResult KernelOp::verify() {
  if (failed(TargetAttr::verify([&] { return emitOpError(); }, getTarget(), 0,
                                0, 0, 0)))
    return failure();
  size_t loops = getSizes().size();
  if (loops < (getPartial() ? 4 : 3))
    return emitOpError("needs sizes for M, N, K and, if partial, the parts");
  if (llvm::any_of(getSizes(), [](int64_t size) {
        return size < 1 && ShapedType::isStatic(size);
      }))
    return emitOpError("static sizes must be positive");
  SmallVector<Type> factors = getFactorTypes(*this);
  if (factors.size() > 2 || !llvm::all_equal(factors) ||
      !llvm::all_of(factors, [&](Type type) {
        return isFactorType(type, factors.size() == 2);
      }))
    return emitOpError(
        "takes at most two factors, of one type that it can sum");
  if (factors.size() != 1 && getCombiner() != Combiner::Add)
    return emitOpError("only a lone factor can be reduced by max or min");
  if (Schedule schedule = getSchedule().getValue();
      getSkew() != 1 && (!llvm::is_contained({4, 8}, getSkew()) ||
                         !factors.empty() || schedule.workers.n < 32 ||
                         schedule.tile.n % (schedule.workers.n * getSkew())))
    return emitOpError("a skew is 4 or 8, and needs a row schedule that gives "
                       "whole vectors to a warp or more");
  if (getOutputs().empty())
    return emitOpError("needs an output");
  bool updatesByProduct =
      factors.size() == 2 && cast<AccessAttr>(getOutputs()[0]).getIndexed();
  for (ArrayAttr accesses :
       {getFactors(), getModifiers(), getInputs(), getOutputs()})
    for (auto access : accesses.getAsRange<AccessAttr>())
      if (access.getStrides().size() != loops)
        return emitOpError() << access << " must have " << loops << " strides";
      else if ((access.getTerms() != 1 || access.getSiblings() ||
                access.getAs()) &&
               accesses != getFactors())
        return emitOpError(
            "only a factor can have terms, siblings or another type");
      else if (access.getMapped() && accesses != getFactors() &&
               accesses != getOutputs() && !factors.empty())
        return emitOpError(
            "only a factor, an output or a chain's input can be mapped");
      else if (access.getIndexed() &&
               (getSkew() != 1 ||
                (accesses == getFactors() || accesses == getModifiers()
                     ? factors.size() != 2
                     : !factors.empty() && !updatesByProduct)))
        return emitOpError("has tables only for a product's factors or update, "
                           "or with no factors and no skew");
      else if (access.getGroups() &&
               (factors.size() != 2 || loops != 4 || getPartial() ||
                accesses != getModifiers() ||
                access != getModifiers().getValue().back()))
        return emitOpError("has groups only as the last `with` operand of a "
                           "product with one batch loop");
      else if (access.getRemap() &&
               (getSkew() != 1 ||
                (accesses == getOutputs()
                     ? getRegion().getOps<WithinOp>().empty()
                     : !factors.empty() &&
                           (accesses == getInputs() || getPrologue().empty()))))
        return emitOpError("remaps only what a prologue reads, the inputs of a "
                           "kernel with no factors, or outputs of runs");
      else if (access.getIota() &&
               (accesses == getOutputs() || getSkew() != 1 ||
                (factors.size() == 2 && accesses != getInputs() &&
                 (accesses == getFactors() || !access.getRemap()))))
        return emitOpError(
            "an iota is not written, skewed or part of a product's factor");
      else if (access.getFold() &&
               (accesses != getOutputs() || factors.size() == 1 ||
                access.getElement() != getSumType(factors.empty()
                                                      ? access.getElement()
                                                      : factors[0])))
        return emitOpError("only an output of the sum's type can be folded, "
                           "and not that of a lone factor");
      else if (int64_t stride = access.getStrides()[loops - 2];
               getSkew() != 1 && stride != 0 &&
               (stride != 1 ||
                getSkew() * getByteWidth(access.getElement()) > 16))
        return emitOpError("with a skew, operands must be contiguous along N, "
                           "in vectors of up to 16 bytes");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  SmallVector<Type> factors = getFactorTypes(*this),
                    arguments = getStoredTypes(getFactors());
  arguments.append(getStoredTypes(getModifiers()));
  if (getGroups())
    arguments.pop_back();
  if (!getPrologue().empty() &&
      failed(verifyScalarRegion(getPrologue(), arguments, factors)))
    return failure();
  size_t sums = 0;
  for (auto factor : getFactors().getAsRange<AccessAttr>()) {
    if (sums > 1 && factor.getSiblings())
      return emitOpError("only one factor can have siblings");
    sums = std::max<size_t>(sums, factor.getSiblings() + 1);
  }
  if (sums && !getBody()->getOps<AcrossOp>().empty())
    return emitOpError("reduces by the fold of an output if it has factors");
  if (sums && !getBody()->getOps<LookupOp>().empty())
    return emitOpError("looks up nothing in the epilogue of a sum");
  if (getBody()->getOps<UpdateOp>().empty() &&
      llvm::any_of(getStoredTypes(getOutputs()), llvm::IsaPred<TensorType>))
    return emitOpError("only a bmm.update gives an output that is a table");
  arguments = getStoredTypes(getInputs());
  if (sums)
    arguments.insert(arguments.begin(), sums, getSumType(factors[0]));
  if (failed(verifyScalarRegion(getRegion(), arguments,
                                getStoredTypes(getOutputs()))))
    return failure();
  if (llvm::none_of(*getBody(), llvm::IsaPred<DotOp, WindowOp>))
    return success();
  if (!sums)
    return verifyChainForm(*getBody());
  FailureOr<DotOp> side = verifySideProduct(*getBody(), sums);
  if (failed(side))
    return failure();
  for (Value factor : (*side)->getOperands())
    if (!cast<AccessAttr>(
             getInputs()[cast<BlockArgument>(factor).getArgNumber() - sums])
             .getOwnK())
      return emitOpError("needs an own_k for the factors of its side product");
  return success();
}
