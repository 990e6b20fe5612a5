//===- Convoys.cpp - Launches that share a grid ---------------------------===//

#include "lib/Compiler/Convoys.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

using namespace bmmjit;
using namespace llvm;

/// Fewer would not be worth a kernel of their own.
constexpr size_t kLeastLaunches = 3;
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

void bmmjit::formConvoys(Plan &plan, ArrayRef<int64_t> rooms) {
  DenseSet<int64_t> results;
  for (const ResultSpec &result : plan.results)
    results.insert(result.buffer);

  // A launch joins the last group of its kernel, if that comes after all that
  // it must follow. Groups are counted from 1.
  std::vector<std::vector<LaunchSpec>> groups;
  DenseMap<int64_t, size_t> lastWrite, lastUse, lastOfKernel;
  size_t fence = 0;
  for (LaunchSpec &launch : plan.launches) {
    bool mayMove = !launch.cublas && rooms[launch.kernel] > 1 &&
                   !hasLargeTemporary(plan, launch, results);
    size_t after = fence, place = lastOfKernel.lookup(launch.kernel);
    for (auto [position, buffer] : enumerate(launch.buffers))
      after = std::max(
          after,
          (position < launch.operands ? lastWrite : lastUse).lookup(buffer));
    if (!mayMove || place <= after ||
        std::ssize(groups[place - 1]) == rooms[launch.kernel]) {
      groups.emplace_back();
      place = lastOfKernel[launch.kernel] = groups.size();
    }
    fence = mayMove ? fence : place;
    for (auto [position, buffer] : enumerate(launch.buffers)) {
      lastUse[buffer] = std::max(lastUse[buffer], place);
      if (position >= launch.operands)
        lastWrite[buffer] = place;
    }
    groups[place - 1].push_back(std::move(launch));
  }

  plan.launches.clear();
  for (std::vector<LaunchSpec> &group : groups) {
    if (group.size() >= kLeastLaunches)
      group.front().convoy = std::ssize(group);
    move(group, std::back_inserter(plan.launches));
  }
}
