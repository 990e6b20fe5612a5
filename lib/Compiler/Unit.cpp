//===- Unit.cpp - A module with a context of its own ----------------------===//

#include "lib/Compiler/Unit.h"

#include "lib/Compiler/Pipeline.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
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

/// Cuts each long line that is quoted to the part round its caret.
static std::string shortenQuotes(StringRef text) {
  constexpr size_t kWidth = 160;
  SmallVector<std::string> lines(split(text, '\n'));
  for (auto [quote, caret] : zip(lines, drop_begin(lines))) {
    if (StringRef(caret).trim() != "^" || quote.size() <= kWidth)
      continue;
    size_t column = std::min(caret.find('^'), quote.size()),
           start = column - std::min(column, kWidth / 2);
    StringRef cut = start ? "..." : "";
    quote = (cut + StringRef(quote).substr(start, kWidth) +
             (start + kWidth < quote.size() ? "..." : ""))
                .str();
    caret = std::string(cut.size() + column - start, ' ') + '^';
  }
  return join(lines, "\n");
}

StringRef bmmjit::findHint(StringRef messages) {
  constexpr StringLiteral kFromHlo =
      "\nnote: to get linalg, run stablehlo-opt --chlo-legalize-to-stablehlo "
      "--stablehlo-legalize-to-linalg";
  constexpr std::pair<StringLiteral, StringLiteral> kHints[] = {
      {"stablehlo", kFromHlo},
      {"chlo", kFromHlo},
      {"tosa", "\nnote: to get linalg, run mlir-opt --tosa-to-linalg-pipeline "
               "--tosa-to-arith --tosa-to-tensor"},
      {"torch", "\nnote: to get linalg, export with torch-mlir's "
                "output_type=\"linalg-on-tensors\""}};
  for (auto [dialect, hint] : kHints)
    if (messages.contains(("Dialect `" + dialect + "'").str()) ||
        messages.contains(("dialect '" + dialect + "' is unknown").str()) ||
        (messages.contains("unregistered dialect") &&
         messages.contains(("\"" + dialect).str())))
      return hint;
  return "";
}

Error Unit::takeError(BmmErrorKind kind) {
  std::string text = std::exchange(messages, {});
  return fail(kind, "{0}{1}", shortenQuotes(StringRef(text).rtrim()),
              findHint(text));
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
