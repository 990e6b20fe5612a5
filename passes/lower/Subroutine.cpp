//===- Subroutine.cpp - Code that a kernel has once, and calls ------------===//

#include "passes/lower/Subroutine.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

/// The function takes and returns scalars if `width` is 1. Its results are the
/// members of a struct.
static LLVM::LLVMFuncOp define(const Routine &routine, StringRef name,
                               TypeRange types, int64_t width,
                               Elementwise compute) {
  auto caller = cast<LLVM::LLVMFuncOp>(routine.function);
  Location loc = caller.getLoc();
  Region body;
  Block &entry = body.emplaceBlock();
  Emitter e(loc, &entry);
  Vals parameters;
  for (Type type : types) {
    Val parameter(e, entry.addArgument(type, loc));
    parameters.push_back(width == 1 ? splat(parameter, 1) : parameter);
  }
  SmallVector<Value> results;
  for (Val result : compute(e, parameters, width))
    results.push_back(width == 1 ? result[0] : result);
  Type type = LLVM::LLVMStructType::getLiteral(
      e.getContext(), llvm::to_vector(ValueRange(results).getTypes()));
  Value all = LLVM::PoisonOp::create(e, type);
  for (auto [index, result] : llvm::enumerate(results))
    all = LLVM::InsertValueOp::create(e, all, result, int64_t(index));
  LLVM::ReturnOp::create(e, all);

  e.setInsertionPointAfter(caller);
  auto function = LLVM::LLVMFuncOp::create(
      e, name, LLVM::LLVMFunctionType::get(type, llvm::to_vector(types)),
      LLVM::Linkage::Internal);
  function.getBody().takeBody(body);
  function.setNoInline(true);
  function.setNoUnwind(true);
  return function;
}

static Vals call(const Routine &routine, Emitter &e, StringRef purpose,
                 ValueRange operands, int64_t width, Elementwise compute) {
  auto caller = cast<LLVM::LLVMFuncOp>(routine.function);
  std::string name =
      llvm::formatv("{0}_{1}_x{2}", caller.getSymName(), purpose, width);
  if (!operands.empty())
    name += llvm::formatv("{0}", getElementTypeOrSelf(operands[0]));
  auto function =
      caller->getParentOfType<ModuleOp>().lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function)
    function = define(routine, name, operands.getTypes(), width, compute);
  Value all = LLVM::CallOp::create(e, function, operands).getResult();
  Vals results;
  for (int64_t index : llvm::seq(
           std::ssize(cast<LLVM::LLVMStructType>(all.getType()).getBody())))
    results.push_back(e.emit<LLVM::ExtractValueOp>(all, index));
  return results;
}

Vals bmm::callSubroutine(const Routine &routine, Emitter &e, StringRef purpose,
                         ArrayRef<Val> operands, int64_t width,
                         Elementwise compute) {
  if (width > 1 && !routine.target.isGpu())
    return call(routine, e, purpose, unwrap(operands), width, compute);

  // A GPU has an instruction for each element, so that a function of one is the
  // least code.
  SmallVector<Vals> results;
  for (int64_t i = 0; i < width; ++i) {
    auto elements =
        llvm::map_to_vector(operands, [&](Val run) -> Value { return run[i]; });
    Vals own = call(routine, e, purpose, elements, 1, compute);
    results.resize(own.size());
    for (auto [run, element] : llvm::zip(results, own))
      run.push_back(element);
  }
  return llvm::map_to_vector(results,
                             [](const Vals &run) { return concat(run); });
}
