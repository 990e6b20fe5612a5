//===- Report.cpp - Errors, the log, files and counters -------------------===//

#include "lib/Runtime/Report.h"

#include <atomic>
#include <cstdio>

using namespace bmmjit;

char Failure::ID;

static std::atomic<uint64_t> counts[BMM_CUBLAS_CALLS + 1];

llvm::StringRef bmmjit::getEnvironment(const char *name) {
  return std::getenv(name);
}

std::error_code bmmjit::writeFile(const llvm::Twine &path,
                                  llvm::StringRef contents) {
  std::error_code error;
  llvm::raw_fd_ostream file(path.str(), error);
  if (error)
    return error;
  file << contents;
  file.close();
  error = file.error();
  file.clear_error();
  return error;
}

void bmmjit::warn(const llvm::Twine &message) {
  // One write, so that lines from several threads stay whole.
  std::fputs(("bmm-jit: " + message + "\n").str().c_str(), stderr);
}

void bmmjit::log(const llvm::Twine &message) {
  llvm::StringRef setting = getEnvironment("BMM_LOG");
  if (!setting.empty() && setting != "0")
    warn(message);
}

void bmmjit::count(BmmCounter counter, uint64_t amount) {
  counts[counter].fetch_add(amount, std::memory_order_relaxed);
}

uint64_t bmmjit::getCount(BmmCounter counter) {
  return size_t(counter) < std::size(counts) ? counts[counter].load() : 0;
}
