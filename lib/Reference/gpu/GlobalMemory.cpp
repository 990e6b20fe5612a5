//===- GlobalMemory.cpp - The buffers of a launch -------------------------===//

#include "lib/Reference/gpu/GlobalMemory.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;

GlobalMemory::GlobalMemory(const Launch &launch) : launch(launch) {
  for (const Launch::Buffer &buffer : launch.buffers)
    if (buffer.isFresh)
      std::fill(buffer.data + buffer.begin, buffer.data + buffer.end, kPoison);
}

char *GlobalMemory::locate(Operation *op, int64_t number, int64_t index,
                           int64_t width, bool writes) {
  const Launch::Buffer &buffer = launch.buffers[number];
  if (writes && !buffer.isWritten)
    fault(op) << "writes to buffer " << number
              << ", which is an operand of the launch";
  else if (index < buffer.begin / width || index >= buffer.end / width)
    fault(op) << "touches element " << index << " of buffer " << number
              << ", which has " << buffer.end / width;
  else
    return buffer.data + index * width;
  return nowhere;
}

InFlightDiagnostic GlobalMemory::fault(Operation *op) {
  InFlightDiagnostic error = op->emitOpError();
  if (std::exchange(faulted, true))
    error.abandon();
  return error;
}
