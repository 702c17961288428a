#include "llvm-pass/analysis/decisions.hh"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

// Whether `test` holds for some instruction that uses `start`, or a number worked out from it.
bool reaches_use(Instruction& start, function_ref<bool(Instruction&)> test) {
  SmallSetVector<Instruction*, 8> derived;
  derived.insert(&start);
  for (size_t i = 0; i < derived.size(); i++) {
    for (User* user : derived[i]->users()) {
      auto* next = cast<Instruction>(user);
      if (isa<BinaryOperator, CastInst, CmpInst, SelectInst, PHINode, ExtractValueInst>(next) ||
          (isa<IntrinsicInst>(next) && !next->mayReadOrWriteMemory())) {
        derived.insert(next);
      } else if (test(*next)) {
        return true;
      }
    }
  }
  return false;
}

bool is_soft(const Routine& routine, Value* address) {
  Origins origins = routine.origins.of(address);
  return !origins.empty() && all_of(origins, [](const Origin& origin) { return origin.is(Nature::kSoft); });
}

// A statistic that only feeds itself decides nothing.
void observe_soft(Routine& routine, Program& program, const Access& access) {
  Instruction& at = *access.at;
  auto decides = [&](Instruction& user) {
    return !isa<StoreInst>(user) || !is_soft(routine, cast<StoreInst>(user).getPointerOperand());
  };
  if (auto* copy = dyn_cast<MemTransferInst>(&at)) {
    if (is_soft(routine, copy->getRawDest())) return;
  } else if (!reaches_use(at, decides) || (!access.observable() && isa<CallBase>(at) &&
                                           (at.getType()->isPointerTy() || at.getType()->isStructTy()))) {
    return;
  }
  if (access.observable() && access.origin.label->plain_data) {
    if (!is_contained(routine.observed, &at)) routine.observed.push_back(&at);
  } else {
    program.warn(at, "what is read here from the soft " + quoted(*access.origin.label) +
                         " cannot be logged, so under "
                         "rollback it must not decide output or state; mark it FLOWKEEL_STATE if it does");
  }
}

}  // namespace

void find_spins(Routine& routine, const DominatorTree& dominators) {
  LoopInfo loops(dominators);
  for (const Access& access : routine.accesses) {
    Instruction& at = *access.at;
    auto* call = dyn_cast<CallBase>(&at);
    if (!at.isAtomic() && !at.isVolatile() && !(call != nullptr && call->isInlineAsm())) continue;
    Loop* loop = loops.getLoopFor(at.getParent());
    auto ends_loop = [&](Instruction& user) {
      return user.isTerminator() && loop->contains(&user) && loop->isLoopExiting(user.getParent());
    };
    if (loop != nullptr && !is_contained(routine.spins, loop->getHeader()) && reaches_use(at, ends_loop))
      routine.spins.push_back(loop->getHeader());
  }
}

void observe_soft_reads(Routine& routine, Program& program) {
  for (const Access& access : routine.accesses) {
    if (access.origin.is(Nature::kSoft) && access.kind == Access::kRead)
      observe_soft(routine, program, access);
  }
}

}  // namespace flowkeel::pass
