//===- Families.h - One entry point for each kind of kernel -----*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_FAMILIES_H
#define BMM_PASSES_LOWER_FAMILIES_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

void emitWgmmaKernel(Kernel &kernel);
void emitMmaKernel(Kernel &kernel);
void emitSimtKernel(Kernel &kernel);
void emitStreamKernel(Kernel &kernel);
void emitRowKernel(Kernel &kernel);
/// Also the row family, on a CPU.
void emitCpuKernel(Kernel &kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_FAMILIES_H
