//===- Compilation.h - One function, from text to a plan --------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_COMPILATION_H
#define BMM_LIB_COMPILER_COMPILATION_H

#include "lib/Compiler/PlanBuilder.h"
#include "lib/Compiler/Specialize.h"
#include "passes/schedule/Scheduler.h"
#include "llvm/Support/JSON.h"

namespace bmmjit {

struct Options {
  /// The function to compile; by default the only public one, or else `main`.
  std::string entry;
  /// By default, that of the arguments' device.
  std::string target;
  /// A `#bmm.schedule` for every product; with none, for every reduction; with
  /// none of those, for every op.
  std::string schedule;
  bool exactRounding = false;
  /// Allows precision<split_bf16> for every f32 product that has no other.
  bool splitPrecision = false;
  /// Times the best few schedules on the GPU, and keeps the fastest.
  bool autotune = false;
  /// Schedules for M rounded up, so that many sizes share few kernels.
  bool bucketRows = false;
  /// Plans once for all calls whose sizes are of one SizeClass.
  bool sizeClasses = false;
  /// Allows several blocks to share the sum of a product.
  bool splitK = true;
  /// Runs the kernels of a GPU's target in the interpreter, on the host.
  bool interpret = false;
  /// Whether `describe` lists the candidates, of which an op may have
  /// thousands.
  bool listCandidates = true;
  /// By default BMM_MATMUL, or else auto. Ahead of time, kernels are generated.
  std::optional<mlir::bmm::Matmul> matmul;

  /// Sets the option that the C API calls `name`.
  llvm::Error set(llvm::StringRef name, llvm::StringRef value);
};

struct Source {
  std::string text, name;
  Options options;
};

/// The steps are called in the order in which they stand here. `specialize` and
/// `describe` may be left out.
class Compilation {
public:
  /// Parses and imports the source, and keeps its entry function alone.
  static llvm::Expected<Compilation> start(const Source &source);

  mlir::func::FuncOp getFunction() const { return function; }

  llvm::Error specialize(Arguments arguments, bool overlaps = false,
                         llvm::ArrayRef<SizeClass> classes = {}) {
    return bmmjit::specialize(*unit, function, arguments, overlaps, classes);
  }

  /// Fuses and schedules. `device` lends its figures to the cost model.
  llvm::Error schedule(llvm::StringRef target, const cuda::Device *device,
                       mlir::bmm::Matmul matmul = mlir::bmm::Matmul::Generated);

  /// Whether any product is scheduled for cuBLASLt.
  bool callsLibrary();

  /// The sizes, schedule and candidates of each fused op, as JSON.
  std::string describe();

  llvm::Expected<DraftPlan> outline(const cuda::Device *gpu = nullptr);

private:
  Compilation(std::unique_ptr<Unit> unit, const Source &source)
      : unit(std::move(unit)), source(source) {}

  mlir::LogicalResult selectFunction();
  mlir::LogicalResult checkSupported();
  mlir::LogicalResult imposeSchedule();
  void dumpStage(llvm::StringRef stage);

  std::unique_ptr<Unit> unit;
  const Source &source;
  mlir::func::FuncOp function;
  std::unique_ptr<PlanBuilder> builder = std::make_unique<PlanBuilder>();
  mlir::bmm::Matmul matmul = mlir::bmm::Matmul::Generated;
  std::string dumpStem;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_COMPILATION_H
