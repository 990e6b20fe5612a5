//===- Artifact.cpp - Plans as files --------------------------------------===//

#include "lib/Runtime/Artifact.h"

#include "lib/Runtime/Kernel.h"
#include "lib/Runtime/Migration.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/xxhash.h"

using namespace bmmjit;
using namespace llvm;

constexpr StringLiteral kMagic = "BMMJIT\r\n";

namespace {
/// A field that version 1 lacks.
template <typename T>
struct Newer {
  T &field;
};
} // namespace

template <typename Tuple, typename... Ts>
static auto withNewer(Tuple older, Ts &...newer) {
  return std::tuple_cat(older, std::tuple(Newer<Ts>{newer}...));
}

/// The fields of each record, in the order of the file.
static auto fields(Node &r) { return std::tie(r.kind, r.a, r.b); }
static auto fields(DLDataType &r) { return std::tie(r.code, r.bits, r.lanes); }
static auto fields(Guard &r) {
  return withNewer(std::tie(r.lhs, r.rhs, r.origin), r.atMost);
}
static auto fields(ResultSpec &r) {
  return std::tie(r.dtype, r.sizes, r.buffer);
}
static auto fields(ArgumentSpec &r) {
  return withNewer(std::tie(r.dtype, r.sizes, r.strides, r.align), r.sign);
}
static auto fields(TensorMapSpec &r) {
  return withNewer(
      std::tie(r.buffer, r.elementBytes, r.sizes, r.strides, r.box),
      r.isInteger);
}
static auto fields(LaunchSpec &r) {
  return withNewer(std::tie(r.kernel, r.blocks, r.threads, r.sharedBytes,
                            r.tensorMaps, r.buffers, r.scalars),
                   r.offsets, r.convoy);
}
static auto fields(Binary &r) {
  return std::tie(r.name, r.key, r.code, r.entry, r.ptx, r.features);
}
static auto fields(Plan &r) {
  return std::tie(r.target, r.fusedOps, r.nodes, r.arguments, r.guards,
                  r.bufferBytes, r.results, r.launches, r.kernels);
}

static auto fields(Model::Input &r) {
  return std::tie(r.name, r.least, r.most);
}
static auto fields(Model::Weight &r) { return std::tie(r.name, r.bytes); }
static auto fields(Model &r) {
  return std::tie(r.inputs, r.results, r.weights, r.notes);
}
static auto fields(Artifact &r) {
  return withNewer(std::tie(r.plans), r.model);
}

namespace {

struct Writer {
  void put(std::integral auto number) {
    char raw[8];
    support::endian::write64le(raw, number);
    bytes.append(raw, sizeof raw);
  }
  void put(Sign sign) { put(int64_t(sign)); }
  template <typename T>
  void put(Newer<T> &newer) {
    put(newer.field);
  }
  void put(std::string &text) {
    put(text.size());
    bytes += text;
  }
  void put(StringRef &text) {
    put(text.size());
    bytes += text;
  }
  template <typename T>
  void put(std::vector<T> &list) {
    put(list.size());
    for (T &item : list)
      put(item);
  }
  void put(std::shared_ptr<Kernel> &kernel) {
    Binary binary = kernel->getBinary();
    put(binary);
  }
  template <typename Record>
    requires std::is_class_v<Record>
  void put(Record &record) {
    std::apply([&](auto &&...field) { (put(field), ...); }, fields(record));
  }

  std::string bytes;
};

/// After the first field that is cut short, all read as zero.
struct Reader {
  StringRef take(uint64_t size) {
    ok = ok && size <= rest.size();
    StringRef taken = rest.take_front(ok ? size : 0);
    rest = rest.drop_front(taken.size());
    return taken;
  }
  uint64_t next() {
    StringRef raw = take(8);
    return ok ? support::endian::read64le(raw.data()) : 0;
  }

  template <std::integral T>
  void get(T &number) {
    number = T(next());
  }
  void get(Sign &sign) { sign = Sign(next()); }
  template <typename T>
  void get(Newer<T> &newer) {
    if (version > 1)
      get(newer.field);
  }
  void get(std::string &text) { text = take(next()); }
  void get(StringRef &text) { text = take(next()); }
  template <typename T>
  void get(std::vector<T> &list) {
    for (uint64_t left = next(); left && ok; --left)
      get(list.emplace_back());
  }
  void get(std::shared_ptr<Kernel> &kernel) {
    Binary binary;
    get(binary);
    kernel = std::make_shared<Kernel>(std::move(binary));
  }
  template <typename Record>
    requires std::is_class_v<Record>
  void get(Record &record) {
    std::apply([&](auto &&...field) { (get(field), ...); }, fields(record));
  }

  StringRef rest;
  uint64_t version = 0;
  bool ok = true;
};

} // namespace

static bool areBelow(ArrayRef<int64_t> indices, size_t bound) {
  return all_of(indices,
                [&](int64_t index) { return uint64_t(index) < bound; });
}

static bool isWellFormed(const Plan &plan, uint64_t version) {
  auto areExprs = [&](ArrayRef<Expr> exprs) {
    return areBelow(exprs, plan.nodes.size());
  };
  size_t buffers = plan.arguments.size() + plan.bufferBytes.size();
  auto isNode = [&](const Node &node) {
    if (node.kind == Node::Size)
      return areBelow(node.a, plan.arguments.size()) &&
             areBelow(node.b, plan.arguments[node.a].sizes.size());
    return node.kind == Node::Constant ||
           (areBelow(node.kind, Node::Mod + 1) &&
            areBelow({node.a, node.b}, &node - plan.nodes.data()));
  };
  auto isArgument = [&](const ArgumentSpec &spec) {
    return areExprs(spec.sizes) && areExprs(spec.strides) &&
           spec.sizes.size() == spec.strides.size() && spec.align > 0 &&
           spec.sign >= Sign::Either && spec.sign <= Sign::Unsigned;
  };
  auto isResult = [&](const ResultSpec &spec) {
    return areExprs(spec.sizes) && areBelow(spec.buffer, buffers);
  };
  auto hasConvoy = [&](const LaunchSpec &first) {
    auto rest =
        ArrayRef(plan.launches).drop_front(&first - plan.launches.data());
    if (!areBelow(first.convoy, rest.size() + 1))
      return false;
    int64_t words = 0;
    for (const LaunchSpec &launch : rest.take_front(first.convoy))
      words += 1 + std::ssize(launch.buffers) + std::ssize(launch.scalars);
    return words <= (isCpuTarget(plan.target) ? 0 : kConvoyWords);
  };
  auto isLaunch = [&](const LaunchSpec &launch) {
    return areBelow(launch.kernel, plan.kernels.size()) && hasConvoy(launch) &&
           areExprs(launch.blocks) && areExprs(launch.scalars) &&
           areBelow(launch.buffers, buffers) && areExprs(launch.offsets) &&
           launch.offsets.size() == (version > 1 ? launch.buffers.size() : 0) &&
           all_of(launch.tensorMaps, [&](const TensorMapSpec &map) {
             return areBelow(map.buffer, launch.buffers.size()) &&
                    areExprs(map.sizes) && areExprs(map.strides) &&
                    map.sizes.size() <= 5 &&
                    map.box.size() == map.sizes.size() &&
                    map.strides.size() + 1 == map.sizes.size();
           });
  };
  return all_of(plan.nodes, isNode) && all_of(plan.arguments, isArgument) &&
         all_of(plan.guards,
                [&](const Guard &g) { return areExprs({g.lhs, g.rhs}); }) &&
         areExprs(plan.bufferBytes) && all_of(plan.results, isResult) &&
         all_of(plan.launches, isLaunch);
}

bool bmmjit::fitsPlans(const Artifact &artifact) {
  const auto &[inputs, results, weights, notes] = artifact.model;
  auto fits = [&](const Plan &plan) {
    int64_t given = std::ssize(plan.arguments) - std::ssize(weights);
    size_t returned = inputs.empty() ? plan.results.size() : results.size();
    if (given < 0 || (!inputs.empty() && given != std::ssize(inputs)) ||
        plan.results.size() < returned)
      return false;
    for (auto [input, spec] : zip(inputs, plan.arguments))
      if (input.least.size() != spec.sizes.size() ||
          input.most.size() != spec.sizes.size())
        return false;
    for (auto [weight, spec] :
         zip(weights, drop_begin(plan.arguments, given))) {
      uint64_t bytes = spec.dtype.bits / 8;
      for (Expr size : spec.sizes)
        bytes = SaturatingMultiply<uint64_t>(
            bytes,
            plan.nodes[size].kind == Node::Constant ? plan.nodes[size].a : -1);
      if (bytes != weight.bytes.size())
        return false;
    }
    return all_of(enumerate(plan.results), [&](auto result) {
      return areBelow(result.value().buffer - given, weights.size()) ==
             (result.index() >= returned);
    });
  };
  return all_of(artifact.plans, fits);
}

std::string bmmjit::writeArtifact(Artifact artifact) {
  Writer payload, file{kMagic.str()};
  payload.put(artifact);
  file.put(kArtifactVersion);
  file.put(payload.bytes.size());
  file.put(xxh3_64bits(payload.bytes));
  return file.bytes + payload.bytes;
}

bool bmmjit::isArtifact(StringRef bytes) { return bytes.starts_with(kMagic); }

Expected<Artifact> bmmjit::readArtifact(StringRef bytes) {
  Reader reader{bytes};
  if (reader.take(kMagic.size()) != kMagic)
    return fail(BMM_INVALID_PROGRAM, "not a bmm-jit artifact");
  reader.version = reader.next();
  uint64_t size = reader.next(), hash = reader.next();
  if (reader.ok && (reader.version < 1 || reader.version > kArtifactVersion))
    return fail(BMM_INVALID_PROGRAM,
                "the artifact has format version {0}, but this bmm-jit reads "
                "versions 1 to {1}",
                reader.version, kArtifactVersion);
  if (!reader.ok || reader.rest.size() < size)
    return fail(BMM_INVALID_PROGRAM, "the artifact is truncated");
  if (reader.rest.size() > size || xxh3_64bits(reader.rest) != hash)
    return fail(BMM_INVALID_PROGRAM,
                "the artifact is damaged: its checksum differs");
  Artifact artifact;
  reader.get(artifact);
  std::vector<Plan> &plans = artifact.plans;
  if (!reader.ok || !reader.rest.empty() || plans.empty() ||
      !all_of(plans,
              [&](const Plan &plan) {
                return isWellFormed(plan, reader.version);
              }) ||
      !fitsPlans(artifact))
    return fail(BMM_INVALID_PROGRAM, "the artifact is malformed");
  for (Plan &plan : plans)
    migrate(plan, reader.version);
  return artifact;
}
