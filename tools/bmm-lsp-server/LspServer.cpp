//===- LspServer.cpp - bmm-lsp-server -------------------------------------===//

#include "lib/Compiler/Pipeline.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "tools/Tools.h"

int bmmLspServerMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  bmmjit::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
