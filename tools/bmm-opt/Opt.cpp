//===- Opt.cpp - bmm-opt --------------------------------------------------===//

#include "lib/Compiler/Pipeline.h"
#include "lib/Compiler/SourceText.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tools/Tools.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace llvm;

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
  if (failed(
          mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
