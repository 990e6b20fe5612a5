//===- Unit.cpp - A module with a context of its own ----------------------===//

#include "lib/Compiler/Unit.h"

#include "lib/Compiler/Pipeline.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace bmmjit;
using namespace llvm;

Unit::Unit() : context(mlir::MLIRContext::Threading::DISABLED) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  // To quote a line, a diagnostic would open any file that a `loc` names.
  sources.setVirtualFileSystem(makeIntrusiveRefCnt<vfs::InMemoryFileSystem>());
}

Expected<std::unique_ptr<Unit>>
Unit::parse(StringRef text, StringRef name,
            function_ref<mlir::LogicalResult(mlir::Operation *)> admit) {
  std::unique_ptr<Unit> unit(new Unit);
  unit->sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(text, name),
                                   SMLoc());
  unit->module = mlir::parseSourceFile<mlir::ModuleOp>(
      unit->sources, {&unit->context, /*verifyAfterParse=*/false});
  if (!unit->module || (admit && failed(admit(*unit->module))) ||
      failed(mlir::verify(*unit->module)))
    return unit->takeError();
  return unit;
}

Error Unit::run(function_ref<void(mlir::OpPassManager &)> populate,
                BmmErrorKind kind) {
  mlir::PassManager passes(&context);
  passes.enableVerifier(false);
  populate(passes);
  return failed(passes.run(*module)) ? takeError(kind) : Error::success();
}

Error Unit::takeError(BmmErrorKind kind) {
  return fail(kind, "{0}", StringRef(std::exchange(messages, {})).rtrim());
}

std::string Unit::print() {
  std::string text;
  raw_string_ostream(text) << *module << '\n';
  return text;
}

void bmmjit::dump(const Twine &file, function_ref<std::string()> contents) {
  StringRef folder = getEnvironment("BMM_DUMP_DIR");
  if (folder.empty())
    return;
  std::error_code error = sys::fs::create_directories(folder);
  if (!error)
    error = writeFile(folder + "/" + file, contents());
  if (error)
    warn("cannot write " + file + " to BMM_DUMP_DIR: " + error.message());
}
