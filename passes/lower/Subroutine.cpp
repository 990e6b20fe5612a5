//===- Subroutine.cpp - Code that a kernel has once, and calls ------------===//

#include "passes/lower/Subroutine.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

using Body = function_ref<Vals(Emitter &e, Vals parameters)>;

/// The function's results are the members of a struct.
static LLVM::LLVMFuncOp define(const Routine &routine, StringRef name,
                               TypeRange types, Body compute) {
  auto caller = cast<LLVM::LLVMFuncOp>(routine.function);
  Location loc = caller.getLoc();
  Region body;
  Block &entry = body.emplaceBlock();
  Emitter e(loc, &entry);
  Vals parameters;
  for (Type type : types)
    parameters.emplace_back(e, entry.addArgument(type, loc));
  SmallVector<Value> results = unwrap(compute(e, parameters));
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

static Vals call(const Routine &routine, Emitter &e, const Twine &purpose,
                 ValueRange operands, Body compute) {
  auto caller = cast<LLVM::LLVMFuncOp>(routine.function);
  std::string name = (caller.getSymName() + "_" + purpose).str();
  auto function =
      caller->getParentOfType<ModuleOp>().lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function)
    function = define(routine, name, operands.getTypes(), compute);
  Value all = LLVM::CallOp::create(e, function, operands).getResult();
  Vals results;
  for (int64_t index : llvm::seq(
           std::ssize(cast<LLVM::LLVMStructType>(all.getType()).getBody())))
    results.push_back(e.emit<LLVM::ExtractValueOp>(all, index));
  return results;
}

/// The function takes and returns scalars if `width` is 1.
static Vals call(const Routine &routine, Emitter &e, StringRef purpose,
                 ValueRange operands, int64_t width, Elementwise compute) {
  std::string name = llvm::formatv("{0}_x{1}", purpose, width);
  if (!operands.empty())
    name += llvm::formatv("{0}", getElementTypeOrSelf(operands[0]));
  return call(routine, e, name, operands, [&](Emitter &inner, Vals runs) {
    for (Val &run : runs)
      run = width == 1 ? splat(run, 1) : run;
    runs = compute(inner, runs, width);
    for (Val &run : runs)
      run = width == 1 ? run[0] : run;
    return runs;
  });
}

void bmm::callProcedure(const Routine &routine, const Twine &purpose,
                        ArrayRef<Val> operands,
                        function_ref<void(ArrayRef<Val>)> body) {
  call(routine, routine.e, purpose, unwrap(operands),
       [&](Emitter &, const Vals &parameters) {
         return body(parameters), Vals();
       });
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
