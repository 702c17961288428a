#include "llvm-pass/analysis/decisions.hh"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/InstIterator.h>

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
  } else if (!access.observable() && isa<CallBase>(at) &&
             (at.getType()->isPointerTy() || at.getType()->isStructTy())) {
    // What is read through the result is an access of its own. Whether there is a result is not.
    if (!reaches_use(at, [](Instruction& user) { return user.isTerminator(); })) return;
  } else if (!reaches_use(at, decides)) {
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
    // A loop that works on a container is doing more than wait, and must keep its place.
    auto in_container = [&](const Access& other) {
      return loop->contains(other.at) &&
             (other.origin.site != nullptr || !other.origin.variable->plain_data) &&
             other.origin.variable != access.origin.variable;
    };
    if (loop != nullptr && !is_contained(routine.spins, loop->getHeader()) && reaches_use(at, ends_loop) &&
        none_of(routine.accesses, in_container))
      routine.spins.push_back(loop->getHeader());
  }
}

void check_kept_chance(const Routine& routine, Program& program, Callees& callees) {
  auto check = [&](Instruction& at, Value* address) {
    for (const Origin& origin : routine.origins.of(address)) {
      if (origin.is(Nature::kPlain))
        program.warn(at, quoted(*origin.label) +
                             " gets a time or a random number here, which differs on each node; "
                             "mark it FLOWKEEL_STATE");
    }
  };
  for (Instruction& at : instructions(*routine.function)) {
    auto* call = dyn_cast<CallBase>(&at);
    bool redirected =
        call != nullptr && callees[*call].kind == Callee::kHarmless && callees[*call].replacement;
    if (!redirected && (!is_contained(routine.observed, &at) || callees[*call].base == "click_max_cpu_ids"))
      continue;
    for (Value* argument : call->args()) {
      if (redirected) check(at, argument);
    }
    reaches_use(at, [&](Instruction& user) {
      if (auto* store = dyn_cast<StoreInst>(&user)) check(user, store->getPointerOperand());
      return false;
    });
  }
}

void observe_soft_reads(Routine& routine, Program& program) {
  for (const Access& access : routine.accesses) {
    if (access.origin.is(Nature::kSoft) && access.kind == Access::kRead)
      observe_soft(routine, program, access);
  }
}

}  // namespace flowkeel::pass
