//===- Graph.cpp - Reading a framework's graph ----------------------------===//

#include "lib/Partition/Graph.h"

#include "lib/Runtime/Report.h"

using namespace llvm;

namespace bmmjit::partition {

/// `names` are in the order of the enumeration.
template <typename Enum>
static bool readName(const json::Value &value, Enum &result, json::Path path,
                     ArrayRef<StringRef> names) {
  const StringRef *name = find(names, value.getAsString());
  if (name == names.end())
    path.report("unknown name");
  else
    result = Enum(name - names.begin());
  return name != names.end();
}

// NOLINTBEGIN(misc-use-internal-linkage): LLVM finds these by their arguments.
bool fromJSON(const json::Value &value, Host &host, json::Path path) {
  return readName(value, host, path, {"eager", "compiler", "products"});
}

bool fromJSON(const json::Value &value, Kind &kind, json::Path path) {
  return readName(value, kind, path,
                  {"input", "output", "foreign", "part", "product", "reduction",
                   "composite", "pointwise", "indexing", "copy", "view", "fill",
                   "write"});
}

bool fromJSON(const json::Value &value, Node &node, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("kind", node.kind) &&
         fields.mapOptional("operands", node.operands) &&
         fields.mapOptional("device", node.device) &&
         fields.mapOptional("elements", node.elements) &&
         fields.mapOptional("width", node.width) &&
         fields.mapOptional("effects", node.effects) &&
         fields.mapOptional("rearranges", node.rearranges) &&
         fields.mapOptional("pays", node.pays) &&
         fields.mapOptional("bytes", node.bytes) &&
         fields.map("base", node.base) && fields.map("chain", node.chain) &&
         fields.map("calls", node.calls);
}

bool fromJSON(const json::Value &value, Graph &graph, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("host", graph.host) &&
         fields.map("nodes", graph.nodes);
}
// NOLINTEND(misc-use-internal-linkage)

Expected<Graph> Graph::parse(StringRef text) {
  Expected<Graph> graph = json::parse<Graph>(text, "graph");
  if (!graph)
    return fail(BMM_INVALID_PROGRAM, "{0}", toString(graph.takeError()));
  std::vector<Node> &nodes = graph->nodes;
  if (nodes.empty() || nodes.back().kind != Kind::Output)
    return fail(BMM_INVALID_PROGRAM, "the last node must be the output");
  for (auto [id, node] : enumerate(nodes)) {
    auto isEarlier = [&](Id other) { return size_t(other) < id; };
    if (!all_of(node.operands, isEarlier) ||
        (node.base && !isEarlier(*node.base)) ||
        ((node.kind == Kind::Part || node.rearranges) && node.operands.empty()))
      return fail(
          BMM_INVALID_PROGRAM,
          "node {0} lacks an operand, or reads one that is not before it", id);
    if (node.chain && (*node.chain < Id(id) || *node.chain >= graph->size()))
      return fail(BMM_INVALID_PROGRAM,
                  "the chain of node {0} does not end at it or after it", id);
    node.bytes.resize(2, node.bytes.empty() ? 0 : node.bytes[0]);
    for (int64_t &bytes : node.bytes)
      bytes = std::clamp<int64_t>(bytes, 0, int64_t(1) << 44);
    for (Id operand : node.operands)
      nodes[operand].users.push_back(Id(id));
  }
  return graph;
}

} // namespace bmmjit::partition
