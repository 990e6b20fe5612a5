//===- Export.cpp - A model as an artifact --------------------------------===//

#include "lib/Compiler/Export.h"

#include "lib/Compiler/Jit.h"
#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Fork.h"
#include "llvm/Support/ThreadPool.h"

using namespace bmmjit;
using namespace llvm;

namespace bmmjit {
static bool fromJSON(const json::Value &value, Model::Input &input,
                     json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("name", input.name) &&
         fields.map("least", input.least) && fields.map("most", input.most);
}
} // namespace bmmjit

namespace {
struct Request {
  std::vector<std::string> sources, targets, weights;
  std::map<std::string, std::string> options;
  Model model;
};

bool fromJSON(const json::Value &value, Request &request,
              json::Path path) { // NOLINT: found by its arguments
  json::ObjectMapper fields(value, path);
  return fields && fields.map("sources", request.sources) &&
         fields.map("targets", request.targets) &&
         fields.map("inputs", request.model.inputs) &&
         fields.map("results", request.model.results) &&
         fields.map("weights", request.weights) &&
         fields.mapOptional("options", request.options) &&
         fields.mapOptional("notes", request.model.notes);
}
} // namespace

static Expected<Plan> compilePlan(const Source &source, StringRef target) {
  Expected<DraftPlan> draft = draftAheadOfTime(source, target);
  if (draft && !draft->constants.empty())
    return fail(BMM_INVALID_PROGRAM,
                "a source has a constant tensor; pass it as a weight");
  return finishPlan(std::move(draft), nullptr);
}

/// A plan for each target and source, made side by side.
static Error compilePlans(const Request &request, std::vector<Plan> &plans) {
  Options options;
  for (const auto &[name, value] : request.options)
    if (Error error = options.set(name, value))
      return error;
  for (const std::string &target : request.targets)
    if (Error error = Options().set("target", target))
      return error;
  size_t count = request.sources.size();
  plans.resize(request.targets.size() * count);
  std::mutex mutex;
  Error first = Error::success();
  StdThreadPool pool;
  for (size_t index = 0; index < plans.size(); ++index)
    pool.async([&, index] {
      Source source{request.sources[index % count], "<export>", options};
      Error error = compilePlan(source, request.targets[index / count])
                        .moveInto(plans[index]);
      std::lock_guard lock(mutex);
      if (first)
        consumeError(std::move(error));
      else
        first = std::move(error);
    });
  pool.wait();
  return first;
}

Expected<std::string> bmmjit::exportModel(StringRef text, Arguments weights) {
  DelayForks delay;
  Expected<Request> request = json::parse<Request>(text, "model");
  if (!request)
    return fail(BMM_INVALID_PROGRAM, "{0}", toString(request.takeError()));
  if (request->sources.empty() || request->targets.empty() ||
      request->model.inputs.empty())
    return fail(BMM_INVALID_PROGRAM,
                "a model needs a source, a target and an input");
  Artifact artifact{{}, request->model};
  for (auto [name, tensor] : zip(request->weights, weights)) {
    DLTensor dense = tensor;
    dense.strides = nullptr;
    if (tensor.device.device_type != kDLCPU ||
        (!isEmpty(tensor) && getStrides(tensor) != getStrides(dense)))
      return fail(BMM_INVALID_ARGUMENT,
                  "the weight {0} must be dense, and on the CPU", name);
    artifact.model.weights.push_back(
        {name,
         {getData(tensor),
          size_t(product_of(getShape(tensor))) * (tensor.dtype.bits / 8)}});
  }
  if (Error error = compilePlans(*request, artifact.plans))
    return error;
  if (request->weights.size() != weights.size() || !fitsPlans(artifact))
    return fail(BMM_INVALID_ARGUMENT,
                "the inputs, results and weights are not those of the sources");
  return writeArtifact(std::move(artifact));
}
