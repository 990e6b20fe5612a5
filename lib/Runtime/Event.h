//===- Event.h - A point in the work of a stream ----------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_EVENT_H
#define BMM_LIB_RUNTIME_EVENT_H

#include "lib/Runtime/Cuda.h"

namespace bmmjit::cuda {

class Event {
public:
  /// Marks the work that is on `stream` now, and makes the `followers` wait for
  /// it. Null while `stream` is being captured, when nothing runs.
  static llvm::Expected<std::unique_ptr<Event>>
  record(const Device &device, Handle stream, llvm::ArrayRef<Handle> followers);

  ~Event();
  Event(const Event &) = delete;
  Event &operator=(const Event &) = delete;

  /// Sleeps until that work has run, or can run no more.
  void wait() const;

private:
  explicit Event(const Device &device) : device(device) {}

  const Device &device;
  Handle handle = nullptr;
};

} // namespace bmmjit::cuda

#endif // BMM_LIB_RUNTIME_EVENT_H
