//===- SourceText.h - From a user's bytes to MLIR's parser ------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_SOURCETEXT_H
#define BMM_LIB_COMPILER_SOURCETEXT_H

#include "lib/Runtime/Report.h"

namespace bmmjit {

struct Excess {
  size_t offset;
  std::string message;
};

/// Where `text` first passes a limit that protects MLIR's parser, which recurs
/// on brackets, and takes quadratic time over shapes and affine maps.
std::optional<Excess> findExcess(llvm::StringRef text);

/// `bytes` as MLIR takes them: bytecode, or UTF-8 with no byte-order mark. It
/// refuses a source that is too long, or has an excess. Messages begin with
/// `name`.
llvm::Expected<std::string> decodeSource(llvm::StringRef bytes,
                                         llvm::StringRef name);

/// The same for a file, or for standard input if `path` is "-".
llvm::Expected<std::string> readSource(llvm::StringRef path);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_SOURCETEXT_H
