//===- Footprint.cpp - Ending a region before it takes too much memory ----===//

#include "lib/Partition/Footprint.h"

#include "llvm/ADT/Sequence.h"

#include <functional>
#include <map>
#include <numeric>

using namespace bmmjit::partition;
using namespace llvm;

/// What a region may add to the host's peak: a share of it, or so little that
/// it is not worth a call.
constexpr int64_t kPercent = 5, kNegligibleBytes = 64 << 10;
/// So many products of one lhs may share an epilogue.
constexpr size_t kMaxSiblings = 4;

/// Whether such an op starts a kernel, which the pointwise ops after it join.
static bool leads(Kind kind) {
  return is_contained({Kind::Product, Kind::Reduction, Kind::Composite}, kind);
}

namespace {
/// Adds up the bytes that live at each time.
class Timeline {
public:
  explicit Timeline(size_t length) : changes(length + 1) {}

  void hold(Id first, Id last, int64_t bytes) {
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  std::vector<int64_t> getTotals() const {
    std::vector<int64_t> totals(changes.size());
    std::partial_sum(changes.begin(), changes.end(), totals.begin());
    return totals;
  }
  int64_t getPeak() const { return std::ranges::max(getTotals()); }

private:
  std::vector<int64_t> changes;
};
} // namespace

Footprint::Footprint(const Graph &graph)
    : graph(graph), buffers(graph.size()), read(graph.size()),
      readers(graph.size()) {
  for (auto [id, node] : zip(seq(graph.size()), graph.nodes)) {
    for (Id operand : node.operands)
      if (std::optional<Id> buffer = buffers[operand];
          buffer && read[id].insert(*buffer).second)
        readers[*buffer].push_back(id);
    if (node.base)
      buffers[id] = buffers[*node.base];
    else if (node.kind != Kind::Fill && (node.bytes[0] || node.bytes[1]))
      buffers[id] = id;
  }

  Timeline between(graph.size());
  for (Id id : seq(graph.size())) {
    ArrayRef<Id> ops = readers[id];
    ops = ops.take_while([&](Id reader) { return reader + 1 < graph.size(); });
    if (!ops.empty() && graph[id].kind != Kind::Input)
      between.hold(id + 1, ops.back(), getBytes(id, 0));
  }
  passedOn = between.getTotals();

  std::vector<Id> held = findHeldArguments();
  for (unsigned sizes : {0, 1}) {
    Timeline needed(graph.size()), kept(graph.size());
    for (Id id : seq(graph.size())) {
      needed.hold(id, getLast(id), getBytes(id, sizes));
      kept.hold(graph[id].kind == Kind::Part ? graph[id].operands[0] : id,
                std::max(getLast(id), held[id]), getBytes(id, sizes));
    }
    live[sizes] = needed.getTotals();
    int64_t peak = kept.getPeak();
    budgets[sizes] = peak + std::max(peak / 100 * kPercent, kNegligibleBytes);
  }
}

std::vector<Id> Footprint::findHeldArguments() const {
  struct Call {
    Id start;
    std::set<Id> arguments;
  };
  std::vector<Id> held(graph.size());
  std::map<std::string, Call> open;
  for (auto [time, node] : zip(seq(graph.size()), graph.nodes)) {
    if (!node.calls)
      continue;
    std::erase_if(open, [&](const auto &entry) {
      if (is_contained(*node.calls, entry.first))
        return false;
      for (Id argument : entry.second.arguments)
        held[argument] = time - 1;
      return true;
    });
    for (const std::string &name : *node.calls) {
      Call &call = open.try_emplace(name, Call{time}).first->second;
      call.arguments.insert(read[time].begin(),
                            read[time].lower_bound(call.start));
    }
  }
  return held;
}

Footprint::Kernels Footprint::guessKernels(ArrayRef<Id> ours) const {
  auto findLhs = [&](ArrayRef<Id> operands) {
    Id lhs = operands.empty() ? 0 : operands.take_back(2).front();
    while (graph[lhs].base)
      lhs = *graph[lhs].base;
    return lhs;
  };
  Kernels kernels;
  DenseMap<Id, SmallVector<Id>> siblings;
  int64_t number = 0;
  bool multiplies = false;
  // A chain runs where its last node stands.
  auto isLink = [&](Id id) {
    Id last = graph[id].chain.value_or(id);
    return last > id && last <= ours.back();
  };
  for (Id id : make_filter_range(ours, std::not_fn(isLink))) {
    if (graph[id].chain == id) {
      ++number;
      multiplies = true;
    } else if (graph[id].kind == Kind::Product) {
      SmallVector<Id> &others = siblings[findLhs(graph[id].operands)];
      if (others.size() == kMaxSiblings)
        others.clear();
      kernels.waiting.insert_range(others);
      others.push_back(id);
      if (others.size() > 1) {
        kernels.numbers.try_emplace(id, kernels.numbers.lookup(others[0]));
        continue;
      }
      ++number;
      multiplies = true;
    } else if (multiplies &&
               (leads(graph[id].kind) || none_of(read[id], [&](Id buffer) {
                  return kernels.numbers.lookup_or(buffer, -1) == number;
                }))) {
      ++number;
      multiplies = false;
    }
    kernels.numbers[id] = number;
  }
  for (Id id : make_filter_range(ours, isLink))
    kernels.numbers.try_emplace(id, kernels.numbers.lookup(*graph[id].chain));
  return kernels;
}

std::vector<Id> Footprint::findSeams(ArrayRef<Id> ours,
                                     ArrayRef<Id> cuts) const {
  DenseMap<Id, int64_t> numbers = guessKernels(ours).numbers;
  DenseSet<int64_t> led;
  for (Id id : ours)
    if (leads(graph[id].kind))
      led.insert(numbers[id]);
  std::vector<Id> seams;
  copy_if(cuts, std::back_inserter(seams), [&](Id cut) {
    const Id *after = lower_bound(ours, cut);
    return after == ours.end() || (numbers[after[-1]] != numbers[*after] &&
                                   led.contains(numbers[after[-1]]));
  });
  return seams;
}

int64_t Footprint::estimate(ArrayRef<Id> ours, Id end, unsigned sizes) const {
  ours = ours.take_while([&](Id id) { return id < end; });
  Kernels kernels = guessKernels(ours);
  auto isOurs = [&](Id id) { return kernels.numbers.contains(id); };
  DenseSet<Id> inputs;
  for (Id id : ours)
    inputs.insert_range(read[id]);

  int64_t now = live[sizes][ours[0]] - getBytes(ours[0], sizes), peak = now,
          results = 0;
  Timeline temporaries(ours.size() + 1);
  for (Id time : seq(ours[0], end)) {
    int64_t bytes = getBytes(time, sizes);
    if (!isOurs(time)) {
      peak = std::max(peak, now += bytes);
      now -= readers[time].empty() ? bytes : 0;
      for (Id buffer : read[time])
        if (getLast(buffer) == time && !inputs.contains(buffer) &&
            !isOurs(buffer))
          now -= getBytes(buffer, sizes);
    } else if (getLast(time) >= end) {
      results += bytes;
    } else {
      int64_t own = kernels.numbers[time], first = own, last = own;
      for (Id reader : readers[time]) {
        first = std::min(first, kernels.numbers.lookup_or(reader, own));
        last = std::max(last, kernels.numbers.lookup_or(reader, own));
      }
      // A reduction computes its own terms.
      bool isTerm = graph[time].kind == Kind::Pointwise &&
                    all_of(readers[time], [&](Id reader) {
                      return graph[reader].kind == Kind::Reduction;
                    });
      if ((last > first && !isTerm) || kernels.waiting.contains(time))
        temporaries.hold(first, last, bytes);
    }
  }
  return std::max(peak, now + results + temporaries.getPeak());
}

size_t Footprint::countFitting(ArrayRef<Id> ours, ArrayRef<Id> ends) const {
  auto fits = [&](Id end) {
    return estimate(ours, end, 0) <= budgets[0] &&
           estimate(ours, end, 1) <= budgets[1];
  };
  // An estimate takes as long as its region is, so the short ones come first.
  size_t bound = 1;
  while (bound < ends.size() && fits(ends[bound]))
    bound *= 2;
  return partition_point(ends.take_front(bound).drop_front(bound / 2), fits) -
         ends.begin();
}

Id Footprint::findEnd(const std::set<Id> &members, Id end) const {
  // The region makes the copies that it reads, and nobody else need make them.
  std::vector<Id> ours, cuts;
  Id uncut = *members.begin();
  for (Id id : seq(*members.begin(), end)) {
    // A reduction adds little memory, and may join the kernel before it.
    if (id > uncut && makesBuffer(id) &&
        !is_contained({Kind::Part, Kind::Reduction}, graph[id].kind))
      cuts.push_back(id);
    if (Id last = graph[id].chain.value_or(id);
        last < end && members.contains(id))
      uncut = std::max(uncut, last);
    if (members.contains(id) || graph[id].kind == Kind::Copy)
      ours.push_back(id);
  }
  for (std::vector<Id> ends : {findSeams(ours, cuts), cuts}) {
    ends.push_back(end);
    size_t count = countFitting(ours, ends);
    if (count == ends.size())
      return end;
    if (count)
      return *min_element(
          reverse(ArrayRef(ends).take_front(count)),
          [&](Id a, Id b) { return passedOn[a] < passedOn[b]; });
  }
  return cuts.empty() ? end : cuts[0];
}
