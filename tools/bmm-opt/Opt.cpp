//===- Opt.cpp - bmm-opt --------------------------------------------------===//

#include "lib/Compiler/Pipeline.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tools/Tools.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace llvm;

/// MLIR's lexer refuses the byte-order mark that some editors write.
static std::unique_ptr<MemoryBuffer>
dropByteOrderMark(std::unique_ptr<MemoryBuffer> file) {
  StringRef text = file->getBuffer();
  if (!text.consume_front("\xEF\xBB\xBF"))
    return file;
  return MemoryBuffer::getMemBufferCopy(text, file->getBufferIdentifier());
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
  std::string problem;
  auto input = mlir::openInputFile(inputPath, &problem);
  auto output = input ? mlir::openOutputFile(outputPath, &problem) : nullptr;
  if (!output) {
    errs() << problem << '\n';
    return EXIT_FAILURE;
  }
  if (failed(mlir::MlirOptMain(
          output->os(), dropByteOrderMark(std::move(input)), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
