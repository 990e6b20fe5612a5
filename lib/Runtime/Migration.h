//===- Migration.h - Plans that earlier releases stored ---------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_MIGRATION_H
#define BMM_LIB_RUNTIME_MIGRATION_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

/// Brings a well-formed `plan` from an artifact of `version` up to date.
void migrate(Plan &plan, uint64_t version);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_MIGRATION_H
