//===- Convoys.cpp - Launches that share a grid ---------------------------===//

#include "lib/Compiler/Convoys.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

using namespace bmmjit;
using namespace llvm;

/// Temporaries up to this size may all live at once.
constexpr int64_t kSmallBytes = 1 << 16;

/// 0 for an argument, and a very large number if it is not fixed.
static int64_t countBytes(const Plan &plan, int64_t buffer) {
  int64_t index = buffer - std::ssize(plan.arguments);
  if (index < 0)
    return 0;
  const Node &bytes = plan.nodes[plan.bufferBytes[index]];
  return bytes.kind == Node::Constant ? bytes.a : INT32_MAX;
}

/// A long launch would gain little from company, and might lose by the others'
/// registers.
static bool isShort(const Plan &plan, const LaunchSpec &launch) {
  constexpr int64_t kFewBlocks = 4096;
  const Node &blocks = plan.nodes[launch.blocks];
  return !launch.cublas && blocks.kind == Node::Constant &&
         blocks.a <= kFewBlocks;
}

/// Holds back the short launches that only finish small results, such as the
/// gradients of biases, so that several come together. The temporaries that
/// they read are added to the `lasting` ones.
static void postpone(Plan &plan, ArrayRef<int64_t> rooms,
                     DenseSet<int64_t> &lasting) {
  constexpr int64_t kHeldBytes = 16 << 20;
  auto countHeld = [&](const LaunchSpec &launch) {
    int64_t bytes = 0;
    for (int64_t buffer : launch.buffers)
      bytes += lasting.contains(buffer) ? 0 : countBytes(plan, buffer);
    return bytes;
  };
  // What the later launches that keep their places use, and write.
  DenseSet<int64_t> used, written;
  DenseSet<const LaunchSpec *> movable;
  for (const LaunchSpec &launch : reverse(plan.launches)) {
    ArrayRef<int64_t> buffers = launch.buffers,
                      outputs = buffers.drop_front(launch.operands);
    if (isShort(plan, launch) && rooms[launch.kernel] > 1 &&
        countHeld(launch) <= kHeldBytes / 4 &&
        none_of(buffers, [&](int64_t x) { return written.contains(x); }) &&
        none_of(outputs, [&](int64_t x) {
          return used.contains(x) || countBytes(plan, x) > kSmallBytes;
        })) {
      movable.insert(&launch);
    } else {
      used.insert_range(buffers);
      written.insert_range(outputs);
    }
  }

  std::vector<LaunchSpec> order, waiting;
  int64_t held = 0;
  for (LaunchSpec &launch : plan.launches) {
    if (!movable.contains(&launch)) {
      order.push_back(std::move(launch));
      continue;
    }
    held += countHeld(launch);
    lasting.insert_range(launch.buffers);
    waiting.push_back(std::move(launch));
    if (held > kHeldBytes) {
      append_range(order, std::exchange(waiting, {}));
      held = 0;
    }
  }
  append_range(order, waiting);
  plan.launches = std::move(order);
}

namespace {
/// Launches of one `kind` may form a convoy of up to `room`.
struct Ticket {
  int64_t kind = -1, room = 0;
};
} // namespace

/// Forms the convoys that have at `least` so many launches. One that has a
/// large buffer stays alone, unless that is `lasting` anyway.
static void gather(Plan &plan, size_t least, const DenseSet<int64_t> &lasting,
                   function_ref<Ticket(const LaunchSpec &)> getTicket) {
  auto isLarge = [&](int64_t buffer) {
    return !lasting.contains(buffer) && countBytes(plan, buffer) > kSmallBytes;
  };
  // A launch joins the last group of its kind, if that comes after all that it
  // must follow. Groups are counted from 1.
  std::vector<std::vector<LaunchSpec>> groups;
  DenseMap<int64_t, size_t> lastWrite, lastUse, lastOfKind;
  size_t fence = 0;
  int64_t taken = 0;
  for (LaunchSpec &launch : plan.launches) {
    taken = std::max(taken - 1, launch.convoy);
    auto [kind, room] =
        taken > 0 || launch.cublas || any_of(launch.buffers, isLarge)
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
  DenseSet<int64_t> lasting;
  for (const ResultSpec &result : plan.results)
    lasting.insert(result.buffer);
  postpone(plan, rooms, lasting);
  // One or two launches of a kernel may find better company below.
  gather(plan, 3, lasting, [&](const LaunchSpec &launch) {
    return Ticket{launch.kernel, rooms[launch.kernel]};
  });
  constexpr int64_t kFewLaunches = 4;
  gather(plan, 2, lasting, [&](const LaunchSpec &launch) {
    return isShort(plan, launch) && rooms[launch.kernel] >= kFewLaunches
               ? Ticket{launch.threads, kFewLaunches}
               : Ticket();
  });
}
