//===- Convoys.cpp - Launches that share a grid ---------------------------===//

#include "lib/Compiler/Convoys.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

using namespace bmmjit;
using namespace llvm;

/// Temporaries up to this size may all live at once.
constexpr int64_t kSmallBytes = 1 << 16;

/// Whether `launch` uses a temporary that should not live longer than it does.
static bool hasLargeTemporary(const Plan &plan, const LaunchSpec &launch,
                              const DenseSet<int64_t> &results) {
  return any_of(launch.buffers, [&](int64_t buffer) {
    int64_t index = buffer - std::ssize(plan.arguments);
    if (index < 0 || results.contains(buffer))
      return false;
    const Node &bytes = plan.nodes[plan.bufferBytes[index]];
    return bytes.kind != Node::Constant || bytes.a > kSmallBytes;
  });
}

namespace {
/// Launches of one `kind` may form a convoy of up to `room`.
struct Ticket {
  int64_t kind = -1, room = 0;
};
} // namespace

/// Forms the convoys that have at `least` so many launches.
static void gather(Plan &plan, size_t least,
                   function_ref<Ticket(const LaunchSpec &)> getTicket) {
  DenseSet<int64_t> results;
  for (const ResultSpec &result : plan.results)
    results.insert(result.buffer);

  // A launch joins the last group of its kind, if that comes after all that it
  // must follow. Groups are counted from 1.
  std::vector<std::vector<LaunchSpec>> groups;
  DenseMap<int64_t, size_t> lastWrite, lastUse, lastOfKind;
  size_t fence = 0;
  int64_t taken = 0;
  for (LaunchSpec &launch : plan.launches) {
    taken = std::max(taken - 1, launch.convoy);
    auto [kind, room] =
        taken > 0 || launch.cublas || hasLargeTemporary(plan, launch, results)
            ? Ticket()
            : getTicket(launch);
    size_t after = fence, place = room > 1 ? lastOfKind.lookup(kind) : 0;
    for (auto [position, buffer] : enumerate(launch.buffers))
      after = std::max(
          after,
          (position < launch.operands ? lastWrite : lastUse).lookup(buffer));
    if (place <= after || std::ssize(groups[place - 1]) >= room) {
      groups.emplace_back();
      place = groups.size();
      (room > 1 ? lastOfKind[kind] : fence) = place;
    }
    for (auto [position, buffer] : enumerate(launch.buffers)) {
      lastUse[buffer] = std::max(lastUse[buffer], place);
      if (position >= launch.operands)
        lastWrite[buffer] = place;
    }
    groups[place - 1].push_back(std::move(launch));
  }

  plan.launches.clear();
  for (std::vector<LaunchSpec> &group : groups) {
    LaunchSpec &first = group.front();
    if (group.size() >= least) {
      first.convoy = std::ssize(group);
      for (const LaunchSpec &launch : group)
        first.sharedBytes = std::max(first.sharedBytes, launch.sharedBytes);
    }
    move(group, std::back_inserter(plan.launches));
  }
}

void bmmjit::formConvoys(Plan &plan, ArrayRef<int64_t> rooms) {
  // One or two launches of a kernel may find better company below.
  gather(plan, 3, [&](const LaunchSpec &launch) {
    return Ticket{launch.kernel, rooms[launch.kernel]};
  });
  // A long launch would gain little, and might lose by the others' registers.
  constexpr int64_t kFewBlocks = 4096, kFewLaunches = 4;
  gather(plan, 2, [&](const LaunchSpec &launch) {
    const Node &blocks = plan.nodes[launch.blocks];
    return blocks.kind == Node::Constant && blocks.a <= kFewBlocks &&
                   rooms[launch.kernel] >= kFewLaunches
               ? Ticket{launch.threads, kFewLaunches}
               : Ticket();
  });
}
