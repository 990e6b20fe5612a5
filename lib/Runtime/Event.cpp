//===- Event.cpp - A point in the work of a stream ------------------------===//

#include "lib/Runtime/Event.h"

using namespace bmmjit;
using namespace bmmjit::cuda;
using namespace llvm;

Expected<std::unique_ptr<Event>>
Event::record(const Device &device, Handle stream, ArrayRef<Handle> followers) {
  const Driver &driver = device.driver;
  SetUpScope scope(device);
  int capturing = 0;
  Result result = driver.isCapturing(stream, &capturing);
  if (capturing)
    return nullptr;

  constexpr unsigned kBlockingSync = 1, kDisableTiming = 2;
  std::unique_ptr<Event> event(new Event(device));
  if (!result)
    result = driver.eventCreate(&event->handle, kBlockingSync | kDisableTiming);
  if (!result)
    result = driver.eventRecord(event->handle, stream);
  for (Handle follower : followers)
    if (!result && follower != stream)
      result = driver.streamWaitEvent(follower, event->handle, 0);
  if (Error error = driver.check(result, "recording an event"))
    return error;
  return event;
}

Event::~Event() {
  if (!handle || !device.isAlive())
    return;
  SetUpScope scope(device);
  device.driver.eventDestroy(handle);
}

void Event::wait() const {
  if (!device.isAlive())
    return;
  // A plain wait would break off another thread's capture.
  SetUpScope scope(device);
  device.driver.eventSynchronize(handle);
}
