//===- Plugin.cpp - The dialect and passes, for the stock mlir-opt --------===//

#include "bmm/bmm.h"
#include "lib/Compiler/Pipeline.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

/// The library may be loaded as both kinds of plugin, but a pipeline can be
/// registered only once.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, bmmjit::registerPasses);
}

extern "C" BMM_API mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "bmm", BMM_VERSION,
          [](mlir::DialectRegistry *registry) {
            bmmjit::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" BMM_API mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "bmm", BMM_VERSION, registerPassesOnce};
}
