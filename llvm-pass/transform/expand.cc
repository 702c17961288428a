#include "llvm-pass/transform/expand.hh"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/Scalar/InstSimplifyPass.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

// Past this many instructions, a function's calls stay calls.
constexpr size_t kLargestRoutine = 100'000;
// Each round may turn pointers to functions into names.
constexpr int kRounds = 4;

bool is_entry_point(const GlobalValue& value) {
  StringRef name = value.getName();
  return name == "init_module" || name == "cleanup_module" || name.startswith("llvm.");
}

// A package is a whole program, and its symbols must not mix with those of another version of itself. Only
// the statics of the host's and the library's inline functions stay shared.
void hide_symbols(const Program& program) {
  for (GlobalValue& value : program.module->global_values()) {
    if (value.isDeclarationForLinker() || is_entry_point(value)) continue;
    auto* variable = dyn_cast<GlobalVariable>(&value);
    bool mutable_inline = variable != nullptr && !variable->isConstant() && variable->isWeakForLinker();

    bool users = program.global(&value) != nullptr ||
                 any_of(program.variables, [&](const Variable& one) { return program.guard(one) == &value; });
    if (mutable_inline && !users && !value.getName().contains("8flowkeel4glue")) continue;
    if (!value.hasLocalLinkage()) value.setLinkage(GlobalValue::InternalLinkage);
    if (auto* object = dyn_cast<GlobalObject>(&value)) object->setComdat(nullptr);
  }
  // A constructor or destructor may be another's alias.
  for (GlobalAlias& alias : program.module->aliases()) alias.replaceAllUsesWith(alias.getAliasee());
}

void remove_annotations(Module& module, function_ref<bool(Instruction&)> unwanted) {
  for (Function& function : module) {
    for (Instruction& at : make_early_inc_range(instructions(function))) {
      if (!annotation(&at).value_or("").startswith("flowkeel.") || !unwanted(at)) continue;
      at.replaceAllUsesWith(at.getOperand(0));
      at.eraseFromParent();
    }
  }
}

void remove_unused(Module& module, ModuleAnalysisManager& analyses) {
  analyses.invalidate(module, PreservedAnalyses::none());
  analyses.invalidate(module, GlobalDCEPass().run(module, analyses));
}

class Expander {
 public:
  Expander(Program& program, Callees& callees, FunctionAnalysisManager& analyses)
      : callees_(callees), analyses_(analyses) {
    CallGraph graph(*program.module);
    for (Function& function : *program.module)
      graph.getExternalCallingNode()->addCalledFunction(nullptr, graph[&function]);
    for (auto cycle = scc_begin(&graph); !cycle.isAtEnd(); ++cycle) {
      for (CallGraphNode* node : *cycle) {
        if (cycle.hasCycle()) recursive_.insert(node->getFunction());
      }
    }
  }

  void expand(Function& function) {
    for (int round = 0; round < kRounds && (inline_calls(function) || round == 0); round++)
      simplify(function);
  }

 private:
  bool inline_calls(Function& function) {
    std::vector<CallBase*> pending;
    for (Instruction& at : instructions(function)) {
      if (auto* call = dyn_cast<CallBase>(&at)) pending.push_back(call);
    }
    bool changed = false;
    for (size_t i = 0, size = function.getInstructionCount(); i < pending.size() && size < kLargestRoutine;
         i++) {
      Function* callee = pending[i]->getCalledFunction();
      if (callee == nullptr || callee == &function || callees_[*callee].kind != Callee::kOwn) continue;
      if (recursive_.contains(callee) || !isInlineViable(*callee).isSuccess()) continue;
      InlineFunctionInfo inlined;
      if (!InlineFunction(*pending[i], inlined, true).isSuccess()) continue;
      pending.insert(pending.end(), inlined.InlinedCallSites.begin(), inlined.InlinedCallSites.end());
      size += callee->getInstructionCount();
      changed = true;
    }
    return changed;
  }

  // No step may move or merge an access.
  void simplify(Function& function) {
    for (int pass = 0; pass < 2; pass++) {
      analyses_.invalidate(function, PreservedAnalyses::none());
      analyses_.invalidate(function, SROAPass(SROAOptions::PreserveCFG).run(function, analyses_));
      InstSimplifyPass().run(function, analyses_);
      removeUnreachableBlocks(function);
      for (BasicBlock& block : make_early_inc_range(function)) MergeBlockIntoPredecessor(&block);
    }
    analyses_.invalidate(function, PreservedAnalyses::none());
  }

  Callees& callees_;
  FunctionAnalysisManager& analyses_;
  SmallPtrSet<const Function*, 8> recursive_;
};

}  // namespace

std::vector<Function*> expand(Program& program, Callees& callees, ModuleAnalysisManager& analyses) {
  Module& module = *program.module;
  hide_symbols(program);
  remove_annotations(module, [&](Instruction& at) { return program.label(&at) == nullptr; });
  remove_unused(module, analyses);

  Expander expander(program, callees,
                    analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager());
  // One may yet be inlined into all its callers, and so be removed.
  std::vector<WeakVH> routines;
  auto adopt = [&](GlobalValue& value) {
    auto* function = dyn_cast<Function>(&value);
    if (function == nullptr || callees[*function].kind != Callee::kOwn) return false;
    if (is_contained(routines, function)) return true;
    expander.expand(*function);
    routines.emplace_back(function);
    return true;
  };
  std::vector<Constant*> entry_points;
  for (GlobalValue& value : module.global_values()) {
    if (is_entry_point(value)) entry_points.push_back(&value);
  }
  // A library's function is followed only where the user's code leads to it.
  walk_references(entry_points, [&](GlobalValue& value) {
    if (auto* function = dyn_cast<Function>(&value); function != nullptr && program.is_users(*function))
      walk_references(function, adopt);
    return true;
  });
  remove_unused(module, analyses);
  std::vector<Function*> remaining;
  for (Value* routine : routines) {
    if (routine != nullptr) remaining.push_back(cast<Function>(routine));
  }
  return remaining;
}

void tidy_up(Module& module, ModuleAnalysisManager& analyses) {
  remove_annotations(module, [](Instruction&) { return true; });
  module.getNamedGlobal("llvm.global.annotations")->eraseFromParent();
  removeFromUsedLists(module, [](Constant* value) { return value->getName().contains("8flowkeel4glue"); });
  remove_unused(module, analyses);
}

}  // namespace flowkeel::pass
