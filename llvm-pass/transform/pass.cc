// The LLVM half of the plugin. It runs at the start of the pipeline, before any optimisation can move an
// access.
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>

#include "llvm-pass/analysis/report.hh"
#include "llvm-pass/transform/addresses.hh"
#include "llvm-pass/transform/expand.hh"
#include "llvm-pass/transform/instrument.hh"

namespace flowkeel::pass {
namespace {

using namespace llvm;

struct StatePass : PassInfoMixin<StatePass> {
  static bool isRequired() { return true; }

  static PreservedAnalyses run(Module& module, ModuleAnalysisManager& analyses) {
    std::optional<Program> program = Program::read(module);
    if (!program) return PreservedAnalyses::all();
    Callees callees(*program);
    {
      Plan plan(expand(*program, callees, analyses), *program, callees);
      if (!program->failed()) {
        if (!program->report_path.empty()) write_report(plan, *program, callees);
        fill_in_addresses(*program);
        instrument(plan, *program, callees);
      }
    }
    // After an error there is nothing to optimise.
    for (Function& function : module) {
      if (program->failed() && !function.isDeclaration()) function.deleteBody();
    }
    tidy_up(module, analyses);
    if (verifyModule(module, &errs()))
      module.getContext().emitError("a bug in flowkeel-c++ has made invalid code");
    return PreservedAnalyses::none();
  }
};

}  // namespace
}  // namespace flowkeel::pass

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  using namespace llvm;
  return {LLVM_PLUGIN_API_VERSION, "flowkeel", FLOWKEEL_VERSION, [](PassBuilder& builder) {
            builder.registerPipelineStartEPCallback([](ModulePassManager& passes, OptimizationLevel) {
              passes.addPass(flowkeel::pass::StatePass());
            });
            builder.registerPipelineParsingCallback(
                [](StringRef name, ModulePassManager& passes, ArrayRef<PassBuilder::PipelineElement>) {
                  if (name == "flowkeel") passes.addPass(flowkeel::pass::StatePass());
                  return name == "flowkeel";
                });
          }};
}
