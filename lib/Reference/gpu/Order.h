//===- Order.h - What is known to have happened -----------------*- C++ -*-===//
//
// Vector clocks. An *agent* is anything whose events end in order: a warp, its
// products, its copies, its stores, or the phases of a barrier. Two accesses
// race unless whoever starts the later one knows that the earlier one is over.
// That does not depend on the order in which the interpreter runs the warps.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_REFERENCE_GPU_ORDER_H
#define BMM_LIB_REFERENCE_GPU_ORDER_H

#include "llvm/ADT/STLExtras.h"
#include <vector>

namespace bmmjit::reference {

/// The `time`th event of an agent. Times start at 1.
struct Stamp {
  size_t agent;
  int64_t time;
};

/// How many events of each agent are known to be over.
class Clock {
public:
  bool knows(Stamp stamp) const { return getTime(stamp.agent) >= stamp.time; }
  int64_t getTime(size_t agent) const {
    return agent < times.size() ? times[agent] : 0;
  }

  void learn(Stamp stamp) {
    times.resize(std::max(times.size(), stamp.agent + 1));
    times[stamp.agent] = std::max(times[stamp.agent], stamp.time);
  }
  void learn(const Clock &other) {
    times.resize(std::max(times.size(), other.times.size()));
    for (auto [own, time] : llvm::zip(times, other.times))
      own = std::max(own, time);
  }

private:
  std::vector<int64_t> times;
};

/// Events that end in order, and are waited for in groups.
struct Queue {
  size_t agent;
  int64_t issued = 0;
  /// The last event of each group.
  std::vector<int64_t> groups;

  Stamp issue() { return {agent, ++issued}; }
  void commit() { groups.push_back(issued); }
  Stamp getLast() const { return {agent, issued}; }
  /// The last event before the last `pending` groups.
  Stamp getLastBefore(size_t pending) const {
    return {agent, groups.size() > pending ? groups.rbegin()[pending] : 0};
  }
};

/// A barrier of any kind. Those who wait for a phase learn all that those who
/// arrived knew, and that the phase's own loads have landed.
struct Barrier {
  size_t agent;
  int64_t members;
  int64_t arrived = 0, bytes = 0, phase = 0;
  Clock gathered, released;

  Stamp getStamp() const { return {agent, phase + 1}; }

  void arrive(const Clock &known) {
    gathered.learn(known);
    ++arrived;
    update();
  }
  void update() {
    if (!arrived || arrived < members || bytes)
      return;
    gathered.learn(getStamp());
    released = gathered;
    arrived = 0;
    ++phase;
  }
};

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_ORDER_H
