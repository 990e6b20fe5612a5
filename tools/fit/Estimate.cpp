//===- Estimate.cpp - The cost model, for any weights ---------------------===//
//
// The other half of fit.py. It reads a line of JSON with the problems, and
// answers with one that lists the weights. For each further line, which has
// their values, it writes the estimate of each schedule as a double.
//
//===----------------------------------------------------------------------===//

#include "lib/Compiler/Pipeline.h"
#include "lib/Compiler/Unit.h"
#include "mlir/AsmParser/AsmParser.h"
#include "passes/Passes.h"
#include "passes/families/Weights.h"
#include "passes/schedule/Scheduler.h"
#include "llvm/Support/JSON.h"
#include <deque>
#include <iostream>

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;
namespace json = llvm::json;

namespace {
/// A function that ends in one fused op, and the schedules that were timed.
struct Race {
  explicit Race(const json::Object &row) {
    llvm::ExitOnError check("bmm-estimate: ");
    unit =
        check(Unit::parse(*row.getString("text"), *row.getString("problem")));
    check(unit->run(
        [](OpPassManager &pm) { pm.addPass(createDecomposePass()); }));
    check(unit->run(addFusionPasses));
    ModuleOp module = unit->getModule();
    auto function = *module.getOps<func::FuncOp>().begin();
    FusedOp op = llvm::to_vector(function.getOps<FusedOp>()).back();
    (void)shapes.emplace(function).run();
    scheduler.emplace(
        op, *shapes,
        Target::get(module->getAttrOfType<TargetAttr>(BMMDialect::kTarget)));
    for (const json::Value &text : *row.getArray("schedules")) {
      auto attr = dyn_cast_or_null<ScheduleAttr>(
          parseAttribute(*text.getAsString(), unit->getContext()));
      schedules.push_back(attr && !scheduler->check(attr.getValue())
                              ? std::optional(attr.getValue())
                              : std::nullopt);
    }
  }

  std::unique_ptr<Unit> unit;
  std::optional<ShapeAnalysis> shapes;
  std::optional<Scheduler> scheduler;
  /// None for one that is no longer legal.
  SmallVector<std::optional<Schedule>> schedules;
};
} // namespace

int main() {
  std::string line;
  std::getline(std::cin, line);
  json::Value rows = llvm::cantFail(json::parse(line));
  std::deque<Race> races;
  for (const json::Value &row : *rows.getAsArray())
    races.emplace_back(*row.getAsObject());

  json::Array weights;
  for (auto [file, name, value] : getWeights())
    weights.push_back(json::Array{file, name, *value});
  llvm::outs() << json::Value(std::move(weights)) << '\n';

  for (;;) {
    llvm::outs().flush();
    for (Weight weight : getWeights())
      if (!(std::cin >> *weight.value))
        return 0;
    for (Race &race : races)
      for (const std::optional<Schedule> &schedule : race.schedules) {
        double time = schedule ? race.scheduler->estimate(*schedule) : NAN;
        llvm::outs().write(reinterpret_cast<char *>(&time), sizeof time);
      }
  }
}
