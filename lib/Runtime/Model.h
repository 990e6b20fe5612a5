//===- Model.h - A program that brings its weights --------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_MODEL_H
#define BMM_LIB_RUNTIME_MODEL_H

#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Program.h"

namespace bmmjit {

std::vector<WeightType> getWeightTypes(const Artifact &artifact);

/// A program that passes `code` a copy of the weights of `model`, which have
/// `types`, after its own arguments.
llvm::Expected<std::unique_ptr<Program>>
addWeights(std::unique_ptr<Program> code, const Model &model,
           llvm::ArrayRef<WeightType> types);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_MODEL_H
