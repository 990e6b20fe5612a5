//===- Report.h - Errors, the log, files and counters -----------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_REPORT_H
#define BMM_LIB_RUNTIME_REPORT_H

#include "bmm/bmm.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace bmmjit {

/// An llvm::Error with one of the C API's kinds.
class Failure : public llvm::ErrorInfo<Failure> {
public:
  static char ID;

  Failure(BmmErrorKind kind, std::string text)
      : kind(kind), text(std::move(text)) {}

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  BmmErrorKind kind;
  std::string text;
};

template <typename... Args>
llvm::Error fail(BmmErrorKind kind, const char *format, Args &&...args) {
  return llvm::make_error<Failure>(
      kind, llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// The value of an environment variable; empty if it is not set.
llvm::StringRef getEnvironment(const char *name);

/// Unlike llvm::writeToOutput, it installs no signal handlers in the host.
std::error_code writeFile(const llvm::Twine &path, llvm::StringRef contents);

/// Prints a line on standard error; `log` only if BMM_LOG is set.
void warn(const llvm::Twine &message);
void log(const llvm::Twine &message);

void count(BmmCounter counter, uint64_t amount = 1);
uint64_t getCount(BmmCounter counter);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_REPORT_H
