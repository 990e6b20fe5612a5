//===- Partition.cpp - The parts of a graph that are one call each --------===//

#include "lib/Partition/Partition.h"

#include "lib/Partition/Footprint.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetVector.h"

#include <set>

using namespace bmmjit::partition;
using namespace llvm;

namespace {
class Partitioner {
public:
  explicit Partitioner(const Graph &graph)
      : graph(graph), taken(graph.size()) {}

  std::vector<Region> run() {
    std::vector<Region> regions;
    Footprint footprint(graph);
    for (Id start = 0; std::optional<Id> end = gather(start);) {
      start = footprint.findEnd(members, *end);
      for (std::set<Id> *ids : {&members, &waiting})
        std::erase_if(*ids, [&](Id id) { return getOp(id) >= start; });
      trim();
      deferGathers(start);
      if (pays()) {
        settle();
        regions.push_back(close(start));
      }
      members.clear();
      waiting.clear();
    }
    return regions;
  }

private:
  Id getOp(Id id) const {
    return graph[id].kind == Kind::Part ? graph[id].operands[0] : id;
  }
  bool isInside(Id id) const {
    return members.contains(id) || waiting.contains(id);
  }

  /// Opens the next region. Returns the node that it must run before.
  std::optional<Id> gather(Id start) {
    for (Id id = start; id < graph.size(); ++id) {
      const Node &node = graph[id];
      if (taken[id] || members.contains(id))
        continue;
      bool reads = any_of(node.operands, [&](Id x) { return isInside(x); });
      if (node.kind == Kind::View || node.kind == Kind::Fill) {
        if (reads)
          waiting.insert(id);
      } else if (node.isCompilable() && takes(node, reads)) {
        if (!members.empty() && node.device != graph[*members.begin()].device)
          return id;
        members.insert(id);
        for (Id user : node.users)
          if (graph[user].kind == Kind::Part)
            members.insert(user);
      } else if (!members.empty() &&
                 (reads || node.effects || node.kind == Kind::Output)) {
        return id;
      }
    }
    return std::nullopt;
  }

  /// Whether `node` has as many elements as a value of the region that it
  /// reads.
  bool continues(const Node &node) const {
    return any_of(node.operands, [&](Id operand) {
      return isInside(operand) && graph[operand].elements == node.elements;
    });
  }

  bool takes(const Node &node, bool reads) const {
    if (graph.host != Host::Products)
      return reads || (node.kind != Kind::Copy && node.kind != Kind::Write);
    return node.kind == Kind::Product ||
           ((node.kind == Kind::Pointwise || node.kind == Kind::Copy) &&
            continues(node));
  }

  /// Leaves out the last ops that the host would do as it loads: those that
  /// widen or repeat a value.
  void trim() {
    if (graph.host == Host::Eager)
      return;
    int64_t width = 0;
    for (Id id : members)
      if (graph[id].kind == Kind::Product)
        width = std::max(width, graph[id].width);
    auto isLight = [&](const Node &node) {
      return graph.host == Host::Products
                 ? node.width > width
                 : node.kind == Kind::Pointwise && !continues(node);
    };
    std::set<Id> read;
    for (Id id : listBackwards()) {
      if (members.contains(id) && !read.contains(id) && isLight(graph[id]))
        waiting.insert(members.extract(id));
      if (members.contains(id) || read.contains(id))
        read.insert(graph[id].operands.begin(), graph[id].operands.end());
    }
  }

  /// Leaves a gather to the later region of the product that alone reads it,
  /// which may do it as it loads.
  void deferGathers(Id end) {
    for (Id id : std::set(members)) {
      ArrayRef<Id> users = graph[id].users;
      if (graph[id].kind == Kind::Indexing && users.size() == 1 &&
          users[0] >= end && graph[users[0]].kind == Kind::Product &&
          none_of(seq(id, users[0]), [&](Id between) {
            return graph[between].effects || graph[between].kind == Kind::Write;
          })) {
        waiting.insert(members.extract(id));
        deferred.insert(id);
      }
    }
  }

  /// The host's kernel for a lone pointwise op or sum is as good as ours, and a
  /// compiler's for several pointwise ops too.
  bool pays() const {
    size_t ops =
        count_if(members, [&](Id id) { return graph[id].kind != Kind::Part; });
    return any_of(members, [&](Id id) {
      Kind kind = graph[id].kind;
      return kind == Kind::Product || kind == Kind::Composite ||
             graph[id].pays ||
             (ops > 1 &&
              (graph.host == Host::Eager || kind != Kind::Pointwise));
    });
  }

  /// Has the region return, in place of a value, the one view of it that is
  /// used.
  void settle() {
    if (graph.host == Host::Products)
      return;
    for (Id id : std::set(waiting))
      if (graph[id].rearranges)
        if (Id source = graph[id].operands[0];
            members.contains(source) && graph[source].users.size() == 1 &&
            graph[source].kind != Kind::Write)
          members.insert(waiting.extract(id));
  }

  std::vector<Id> listBackwards() const {
    std::vector<Id> ids(members.size() + waiting.size());
    std::ranges::merge(members, waiting, ids.rbegin());
    return ids;
  }

  Region close(Id before) {
    // The members, and the views that lead to them.
    SetVector<Id> nodes(from_range, members), inputs;
    for (size_t next = 0; next < nodes.size(); ++next)
      for (Id operand : graph[nodes[next]].operands) {
        bool isFree = deferred.contains(operand) ||
                      (!taken[operand] &&
                       is_contained({Kind::View, Kind::Fill, Kind::Copy},
                                    graph[operand].kind));
        (isFree || members.contains(operand) ? nodes : inputs).insert(operand);
      }

    // A value is needed if a node outside reads it, directly or through views.
    std::set<Id> needed;
    for (Id id : listBackwards())
      if (graph[id].kind == Kind::Write ||
          any_of(graph[id].users, [&](Id user) {
            return !isInside(user) ||
                   (needed.contains(user) && waiting.contains(user));
          }))
        needed.insert(id);

    Region region{{nodes.begin(), nodes.end()},
                  {members.begin(), members.end()},
                  {inputs.begin(), inputs.end()},
                  {},
                  before,
                  {waiting.begin(), waiting.end()}};
    sort(region.nodes);
    std::ranges::set_intersection(members, needed,
                                  std::back_inserter(region.outputs));
    for (Id id : members)
      taken[id] = true;
    return region;
  }

  const Graph &graph;
  /// Whether each node is a member of an earlier region.
  std::vector<bool> taken;
  /// The open region's own nodes, and the host's that must wait for it.
  std::set<Id> members, waiting;
  std::set<Id> deferred;
};
} // namespace

json::Value bmmjit::partition::toJSON(const Region &region) {
  return json::Object{{"nodes", region.nodes},   {"members", region.members},
                      {"inputs", region.inputs}, {"outputs", region.outputs},
                      {"before", region.before}, {"waiting", region.waiting}};
}

std::vector<Region> bmmjit::partition::findRegions(Graph graph) {
  // A compiler folds the work on constants, so nobody does it.
  for (Node &node : graph.nodes)
    if (graph.host == Host::Compiler &&
        (node.kind == Kind::Pointwise || node.kind == Kind::View) &&
        all_of(node.operands,
               [&](Id x) { return graph[x].kind == Kind::Fill; }))
      node.kind = Kind::Fill;
  return Partitioner(graph).run();
}
