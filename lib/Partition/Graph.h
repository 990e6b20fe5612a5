//===- Graph.h - A framework's graph, as far as partitioning needs --------===//

#ifndef BMM_LIB_PARTITION_GRAPH_H
#define BMM_LIB_PARTITION_GRAPH_H

#include "llvm/Support/JSON.h"

namespace bmmjit::partition {

/// What runs the ops that we leave.
enum class Host {
  /// One op at a time.
  Eager,
  /// A compiler that fuses pointwise ops and folds constants.
  Compiler,
  /// One that is left all but the products and their epilogues.
  Products
};

/// The kinds from `Product` on are those that we can compile.
enum class Kind {
  Input,
  Output,
  Foreign,
  /// One of the results of its operand.
  Part,
  Product,
  Reduction,
  Composite,
  Pointwise,
  Indexing,
  Copy,
  View,
  Fill,
  /// A write to an input.
  Write
};

/// A node is named by its position. docs/c-api.md explains the fields.
using Id = int64_t;
struct Node {
  Kind kind = Kind::Foreign;
  std::vector<Id> operands, users;
  std::string device, elements;
  int64_t width = 0;
  bool effects = false, rearranges = false, pays = false;

  std::optional<Id> base, chain;
  std::vector<int64_t> bytes;
  std::optional<std::vector<std::string>> calls;

  bool isCompilable() const { return kind >= Kind::Product; }
};

struct Graph {
  static llvm::Expected<Graph> parse(llvm::StringRef json);

  const Node &operator[](Id id) const { return nodes[id]; }
  Id size() const { return std::ssize(nodes); }

  Host host;
  std::vector<Node> nodes;
};

} // namespace bmmjit::partition

#endif // BMM_LIB_PARTITION_GRAPH_H
