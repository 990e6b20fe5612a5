//===- Fork.h - Keeping locks out of a forked child -------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_FORK_H
#define BMM_LIB_RUNTIME_FORK_H

namespace bmmjit {

/// While one lives, a fork by another thread waits. A child would otherwise
/// inherit our locks, and LLVM's, with no thread to release them.
///
/// The forking thread may hold locks of the host's, such as Python's. So none
/// of the caller's code may run meanwhile.
class DelayForks {
public:
  DelayForks();
  ~DelayForks();
  DelayForks(const DelayForks &) = delete;
  DelayForks &operator=(const DelayForks &) = delete;
};

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_FORK_H
