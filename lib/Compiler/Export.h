//===- Export.h - A model as an artifact ------------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_EXPORT_H
#define BMM_LIB_COMPILER_EXPORT_H

#include "lib/Runtime/Arguments.h"

namespace bmmjit {

/// The bytes of the artifact that bmmExport writes.
llvm::Expected<std::string> exportModel(llvm::StringRef json,
                                        Arguments weights);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_EXPORT_H
