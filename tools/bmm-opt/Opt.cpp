//===- Opt.cpp - bmm-opt --------------------------------------------------===//

#include "lib/Compiler/Limits.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Compiler/SourceText.h"
#include "lib/Compiler/Unit.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Support/ToolUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tools/Tools.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace llvm;

/// MlirOptMain has no hook between its parser and its verifier, so this parses
/// `input` once more. What does not parse is left for MlirOptMain to report.
static bool isWithinLimits(MemoryBufferRef input,
                           const mlir::DialectRegistry &registry,
                           StringRef splitMarker) {
  auto checkPart = [&](std::unique_ptr<MemoryBuffer> part, raw_ostream &) {
    mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
    context.allowUnregisteredDialects();
    mlir::ScopedDiagnosticHandler silence(&context, [](mlir::Diagnostic &) {});
    SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(part), SMLoc());
    auto module = mlir::parseSourceFile<mlir::ModuleOp>(
        sources, {&context, /*verifyAfterParse=*/false});
    mlir::SourceMgrDiagnosticHandler report(sources, &context);
    return module ? bmmjit::checkLimits(*module) : success();
  };
  return succeeded(mlir::splitAndProcessBuffer(
      MemoryBuffer::getMemBuffer(input), checkPart, nulls(), splitMarker));
}

/// Nor does it return its messages.
static void suggestImport(StringRef text) {
  StringRef hint = bmmjit::findHint(
      toString(bmmjit::Unit::parse(text, "", bmmjit::checkLimits).takeError()));
  if (hint.consume_front("\n"))
    errs() << hint << '\n';
}

int bmmOptMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  bmmjit::registerDialects(registry);
  bmmjit::registerPasses();
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "The bmm-jit optimizer\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));

  InitLLVM llvm(argc, argv);
  if (inputPath == "-" && sys::Process::StandardInIsUserInput())
    errs() << "bmm-opt: reading standard input; end it with Ctrl-D\n";
  Expected<std::string> text = bmmjit::readSource(inputPath);
  std::string problem = toString(text.takeError());
  auto output = text ? mlir::openOutputFile(outputPath, &problem) : nullptr;
  if (!output) {
    errs() << problem << '\n';
    return EXIT_FAILURE;
  }
  auto input = MemoryBuffer::getMemBufferCopy(
      *text, inputPath == "-" ? "<stdin>" : inputPath);
  if (!isWithinLimits(*input, registry, config.inputSplitMarker()))
    return EXIT_FAILURE;
  if (failed(mlir::MlirOptMain(output->os(), std::move(input), registry,
                               config))) {
    suggestImport(*text);
    return EXIT_FAILURE;
  }
  output->keep();
  return EXIT_SUCCESS;
}
