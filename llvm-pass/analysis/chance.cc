#include "llvm-pass/analysis/chance.hh"

#include <llvm/IR/Function.h>
#include <llvm/IR/InlineAsm.h>

namespace flowkeel::pass {

using namespace llvm;

Chance chance_of(const CallBase& call) {
  const auto* assembly = dyn_cast<InlineAsm>(call.getCalledOperand());
  if (assembly == nullptr && call.getIntrinsicID() == Intrinsic::not_intrinsic) return Chance::kNone;
  std::string text = assembly != nullptr ? StringRef(assembly->getAsmString()).lower()
                                         : call.getCalledOperand()->getName().str();
  auto has = [&](std::initializer_list<StringRef> words) {
    return any_of(words, [&](StringRef word) { return StringRef(text).contains(word); });
  };
  if (has({"rdrand", "rdseed", "rdpid", "rdpmc", "cpuid"}) && !has({"rdtsc"})) return Chance::kOther;
  if (!has({"rdtsc", "readcyclecounter", "cntvct"}))
    return assembly != nullptr && has({"syscall", "call", "svc"}) ? Chance::kUnknown : Chance::kNone;
  if (assembly == nullptr || call.getType()->isIntegerTy(64)) return Chance::kCycles;
  StringRef outputs = assembly->getConstraintString();
  return outputs.startswith("={ax},={dx}") && !has({"shl", "sal"}) ? Chance::kCycleHalves : Chance::kOther;
}

}  // namespace flowkeel::pass
