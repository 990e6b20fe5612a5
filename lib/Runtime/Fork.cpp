//===- Fork.cpp - Keeping locks out of a forked child ---------------------===//

#include "lib/Runtime/Fork.h"

#include <pthread.h>

using namespace bmmjit;

/// A fork is the writer. Readers go first, as they must: one may be waiting for
/// threads of its own, which read too.
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

/// A library that we call may itself fork, to run a program.
static thread_local int held;

[[gnu::constructor]] static void watchForks() {
  pthread_atfork([] { held ? 0 : pthread_rwlock_wrlock(&gate); },
                 [] { held ? 0 : pthread_rwlock_unlock(&gate); },
                 [] { held ? 0 : pthread_rwlock_init(&gate, nullptr); });
}

DelayForks::DelayForks() {
  ++held;
  pthread_rwlock_rdlock(&gate);
}

DelayForks::~DelayForks() {
  pthread_rwlock_unlock(&gate);
  --held;
}
