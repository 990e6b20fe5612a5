//===- Model.h - A program that brings its weights --------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_MODEL_H
#define BMM_LIB_RUNTIME_MODEL_H

#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Program.h"

namespace bmmjit {

/// A program that takes only the inputs of `model`, and passes `code` a copy of
/// the weights too. `plan` is one of those that `code` runs.
llvm::Expected<std::unique_ptr<Program>>
addWeights(std::unique_ptr<Program> code, const Plan &plan, const Model &model);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_MODEL_H
