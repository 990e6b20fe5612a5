//===- Weights.h - Numbers of the cost model that are fitted ----*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WEIGHTS_H
#define BMM_PASSES_FAMILIES_WEIGHTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::bmm {

/// A regression weight. It has the unit that its name suggests, but is no fact
/// of the hardware: those are in `Target`. Only the fitter ever changes one.
struct Weight {
  /// The path of its Weights.inc, which ends as that in the repository does.
  StringRef file, name;
  double *value;
};

SmallVectorImpl<Weight> &getWeights();

#define BMM_WEIGHT(name, fitted)                                               \
  static double name = fitted;                                                 \
  [[maybe_unused]] static const Weight &name##Entry =                          \
      getWeights().emplace_back(Weight{__FILE__, #name, &(name)});

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WEIGHTS_H
