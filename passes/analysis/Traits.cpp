//===- Traits.cpp - The facts that shape a kernel -------------------------===//

#include "passes/analysis/Traits.h"

#include "passes/analysis/TinyRun.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

OperandTraits::OperandTraits(AccessAttr access)
    : bytes(getByteWidth(access.getElement())), vector(access.getVector()),
      terms(access.getTerms()),
      half(isHalf(access.getAs() ? access.getAs() : access.getElement())),
      followsM(along(access.getStrides(), Axis::M) != 0),
      followsN(along(access.getStrides(), Axis::N) != 0),
      copies(access.getSiblings() + 1), converted(access.getAs()),
      iota(access.getIota()), table(access.getIndexed()),
      fold(access.getFold()) {
  for (Axis axis : {Axis::M, Axis::N, Axis::K})
    if (along(access.getStrides(), axis) == 1)
      unit = axis;
}

/// A tensor map has up to five dimensions: a contiguous one, and others whose
/// strides are positive multiples of 16 bytes, below 2^40.
static bool isTensorMappable(const Problem &problem, unsigned index) {
  const Problem::Operand &factor = problem.factors[index];
  auto isRepeated = [&](Axis axis) {
    return along(factor.strides, axis) == 0 && along(problem.sizes, axis) != 1;
  };
  return problem.getUnitAxis(factor) && problem.getRowAlignment(factor) == 16 &&
         !isRepeated(Axis::K) && !isRepeated(getFreeAxis(index)) &&
         llvm::count_if(ArrayRef(factor.strides).drop_back(3),
                        [](AffineExpr stride) { return stride != 0; }) <= 3 &&
         llvm::all_of(factor.strides,
                      [](AffineExpr stride) {
                        return llvm::isUInt<37>(getNominal(stride));
                      }) &&
         llvm::all_of(problem.sizes, [](AffineExpr size) {
           return llvm::isUInt<30>(getNominal(size));
         });
}

KernelTraits::KernelTraits(const Problem &problem)
    : batchRank(problem.getBatchRank()), precision(problem.precision),
      partial(problem.partLength), tinyBatch(isTinyBatch(problem)),
      longestK(getBound(along(problem.sizes, Axis::K)).value_or(INT64_MAX)),
      largestSize(getNominal(getVolume(ArrayRef(problem.sizes).drop_back(3),
                                       problem.getContext()))),
      hasPrologue(problem.prologue),
      modifiersFollowK(llvm::any_of(problem.modifiers,
                                    [](const Problem::Operand &modifier) {
                                      return along(modifier.strides, Axis::K) !=
                                             0;
                                    })),
      rowwise(problem.rowwise), updates(problem.outputs[0].isTable()),
      updatesRows(problem.updatesRows),
      shortestRow(getConstant(along(problem.sizes, Axis::N)).value_or(0)),
      longestRow(getBound(along(problem.sizes, Axis::N))),
      skew(problem.getSkew()) {
  setFactors(
      llvm::map_to_vector(problem.factors, [&](const Problem::Operand &factor) {
        return problem.getAccess(factor);
      }));
  for (auto [list, operands] :
       {std::pair(&inputs, &problem.inputs), {&outputs, &problem.outputs}})
    for (const Problem::Operand &operand : *operands)
      list->emplace_back(problem.getAccess(operand));
  for (AffineExpr size : problem.sizes)
    largestSize = std::max(largestSize, getNominal(size));
  for (auto [index, factor] : llvm::enumerate(problem.factors)) {
    tensorMappable[index] = isTensorMappable(problem, index);
    hasLines[index] = problem.hasLines(factor, getFreeAxis(index), Axis::K) ||
                      problem.hasLines(factor, Axis::K, getFreeAxis(index));
  }
}

KernelTraits::KernelTraits(KernelOp kernel)
    : batchRank(kernel.getSizes().size() - 3), precision(kernel.getPrecision()),
      partial(kernel.getPartial()), tinyBatch(isTinyBatch(kernel)),
      hasPrologue(!kernel.getPrologue().empty()),
      modifiersFollowK(
          llvm::any_of(kernel.getModifiers().getAsRange<AccessAttr>(),
                       [](AccessAttr modifier) {
                         return along(modifier.getStrides(), Axis::K) != 0;
                       })),
      rowwise(!kernel.getBody()->getOps<AcrossOp>().empty()),
      updates(!kernel.getBody()->getOps<UpdateOp>().empty()),
      shortestRow(int64_t(kernel.getAtLeast())), skew(kernel.getSkew()) {
  if (Schedule schedule = kernel.getSchedule().getValue(); kernel.getOneStep())
    longestRow = schedule.tile.n * schedule.cluster.n - (skew - 1);
  setFactors(llvm::to_vector(kernel.getFactors().getAsRange<AccessAttr>()));
  for (auto [list, accesses] : {std::pair(&inputs, kernel.getInputs()),
                                {&outputs, kernel.getOutputs()}})
    for (auto access : accesses.getAsRange<AccessAttr>())
      list->emplace_back(access);
  for (UpdateOp update : kernel.getBody()->getOps<UpdateOp>())
    updatesRows = areUniform(update.getIndices(), [&](unsigned input) {
      return inputs[input].followsN;
    });
  for (auto [index, factor] :
       llvm::enumerate(kernel.getFactors().getAsRange<AccessAttr>()))
    tensorMappable[index] =
        factors[index].unit &&
        batchRank - llvm::count(factor.getStrides().drop_back(3), 0) <= 3;
}

void KernelTraits::setFactors(ArrayRef<AccessAttr> accesses) {
  for (AccessAttr access : accesses) {
    factors.emplace_back(access);
    Type type = access.getAs() ? access.getAs() : access.getElement();
    sumBytes = getByteWidth(getSumType(type));
    bf16 = type.isBF16();
  }
  if (hasPrologue || accesses.size() != 2)
    return;
  if (isFp8(accesses[0].getElement()) && isFp8(accesses[1].getElement()) &&
      sumBytes == 4)
    narrow = Narrow::Float;
  if (accesses[0].getElement().isInteger(8) &&
      accesses[1].getElement().isInteger(8))
    narrow = Narrow::Integer;
}

int64_t bmm::countOps(Block *region) {
  if (!region)
    return 0;
  int64_t ops = 0;
  for (Operation &op : region->without_terminator())
    ops += TypeSwitch<Operation *, int64_t>(&op)
               .Case([](arith::ConstantOp) { return 0; })
               .Case([](math::PowFOp) { return 100; })
               .Case<math::SinOp, math::CosOp, arith::DivSIOp, arith::DivUIOp,
                     arith::RemSIOp, arith::RemUIOp>([](auto) { return 20; })
               .Case<math::ErfOp, math::LogOp>([](auto) { return 12; })
               .Case<math::ExpOp, math::TanhOp, math::SqrtOp, math::RsqrtOp,
                     arith::DivFOp, LookupOp>([](auto) { return 6; })
               .Default(
                   [](Operation *other) { return !isOptionalRounding(other); });
  return ops;
}
