#include "llvm-pass/transform/addresses.hh"

namespace flowkeel::pass {

using namespace llvm;

void fill_in_addresses(const Program& program) {
  std::vector<std::pair<CallBase*, Constant*>> answers;
  auto answer = [&](StringRef name, function_ref<Constant*(CallBase&, const Variable&)> find) {
    Function* function = program.module->getFunction(name);
    if (function == nullptr) return;
    for (User* user : function->users()) {
      auto* call = cast<CallBase>(user);
      size_t number = cast<ConstantInt>(call->getArgOperand(0))->getZExtValue();
      answers.emplace_back(call, find(*call, program.variables.at(number)));
    }
  };
  answer("flowkeel_global", [&](CallBase& call, const Variable& variable) {
    Constant* used = nullptr;
    walk_references(cast<Constant>(call.getArgOperand(1)), [&](GlobalValue& value) {
      if (program.global(&value) == &variable) used = &value;
      return used == nullptr;
    });
    return used;
  });
  answer("flowkeel_guard", [&](CallBase&, const Variable& variable) { return program.guard(variable); });
  for (auto [call, address] : answers) {
    call->replaceAllUsesWith(address != nullptr ? address : Constant::getNullValue(call->getType()));
    call->eraseFromParent();
  }
}

}  // namespace flowkeel::pass
