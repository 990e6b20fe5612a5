// An MLIR tool of one's own: imports and fuses a file, and counts what is left.

#include "bmm/MLIR.h"
#include "mlir/Parser/Parser.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  bmmjit::registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module =
      mlir::parseSourceFile<mlir::ModuleOp>(argc > 1 ? argv[1] : "-", &context);

  mlir::PassManager passes(&context);
  passes.addPass(mlir::bmm::createConvertLinalgToBMM());
  bmmjit::addFusionPasses(passes);
  if (!module || failed(passes.run(*module)))
    return 1;

  int count = 0;
  module->walk([&](mlir::bmm::FusedOp) { ++count; });
  llvm::outs() << "fused ops: " << count << '\n';
}
