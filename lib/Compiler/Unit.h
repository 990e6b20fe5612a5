//===- Unit.h - A module with a context of its own --------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_UNIT_H
#define BMM_LIB_COMPILER_UNIT_H

#include "lib/Runtime/Report.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

namespace bmmjit {

/// Each compile parses its text into a fresh context. So compiles can run on
/// any threads at once, and leave nothing behind.
class Unit {
public:
  /// `admit` sees the module before the verifier does, and may refuse it.
  static llvm::Expected<std::unique_ptr<Unit>>
  parse(llvm::StringRef text, llvm::StringRef name,
        llvm::function_ref<mlir::LogicalResult(mlir::Operation *)> admit = {});

  mlir::ModuleOp getModule() { return *module; }
  mlir::MLIRContext *getContext() { return &context; }

  /// Runs the passes that `populate` adds.
  llvm::Error run(llvm::function_ref<void(mlir::OpPassManager &)> populate,
                  BmmErrorKind kind = BMM_INVALID_PROGRAM);

  /// The diagnostics so far, each with its line of the source, as an error.
  llvm::Error takeError(BmmErrorKind kind = BMM_INVALID_PROGRAM);

  std::string print();

private:
  Unit();

  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  std::string messages;
  llvm::raw_string_ostream stream{messages};
  mlir::SourceMgrDiagnosticHandler handler{sources, &context, stream};
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// Writes `contents()` to a file of that name in BMM_DUMP_DIR, if that is set.
void dump(const llvm::Twine &file, llvm::function_ref<std::string()> contents);

/// A further line that says how to get linalg from a dialect that the parser's
/// `messages` complain of; else nothing.
llvm::StringRef findHint(llvm::StringRef messages);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_UNIT_H
