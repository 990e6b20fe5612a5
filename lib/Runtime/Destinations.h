//===- Destinations.h - Results that are written over arguments -*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_DESTINATIONS_H
#define BMM_LIB_RUNTIME_DESTINATIONS_H

#include "lib/Runtime/Arguments.h"

namespace bmmjit {

/// For each result, the argument that it is written over, or -1.
using Ties = std::vector<int64_t>;

Ties getTies(const Plan &plan);

/// Checks that each argument that is written has room for all its elements.
llvm::Error checkWritten(Arguments arguments, llvm::ArrayRef<int64_t> ties);

/// Whether one that is written may share memory with another argument.
bool overlaps(Arguments arguments, llvm::ArrayRef<int64_t> ties);

/// Makes the buffer of each result a further argument, which must be dense.
void passResults(Plan &plan);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_DESTINATIONS_H
