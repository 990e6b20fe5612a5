//===- Opt.cpp - bmm-opt --------------------------------------------------===//

#include "lib/Compiler/Pipeline.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tools/Tools.h"

int bmmOptMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  bmmjit::registerDialects(registry);
  bmmjit::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "The bmm-jit optimizer\n", registry));
}
