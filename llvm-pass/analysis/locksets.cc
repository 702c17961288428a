#include "llvm-pass/analysis/locksets.hh"

#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

struct Holding {
  Lock lock;
  Value* element;  // null for a global
  bool reading;

  auto operator<=>(const Holding&) const = default;
};

// With how many times over each is held.
using Held = std::map<Holding, unsigned>;

// Keeps what is held both ways, and returns whether `known` has changed.
bool meet(std::optional<Held>& known, const Held& more) {
  Held both;
  for (auto [holding, depth] : known.value_or(more)) {
    if (more.contains(holding)) both[holding] = std::min(depth, more.at(holding));
  }
  return std::exchange(known, both) != both;
}

// The attempt that a branch tests, and whether the branch's condition is true when the result is not zero.
std::pair<Value*, bool> tested(Value* condition) {
  using namespace PatternMatch;
  for (bool sense = true;;) {
    ICmpInst::Predicate test{};
    Value* inner = nullptr;
    if (match(condition, m_ICmp(test, m_Value(inner), m_Zero())) && ICmpInst::isEquality(test)) {
      sense = sense == (test == ICmpInst::ICMP_NE);
    } else if (match(condition, m_Not(m_Value(inner)))) {
      sense = !sense;
    } else if (!match(condition, m_ZExt(m_Value(inner))) && !match(condition, m_Trunc(m_Value(inner))) &&
               !match(condition, m_Intrinsic<Intrinsic::expect>(m_Value(inner)))) {
      return {condition, sense};
    }
    condition = inner;
  }
}

class Locksets {
 public:
  Locksets(std::vector<Routine>& routines, Program& program, Callees& callees)
      : routines_(routines), program_(program), callees_(callees) {}

  void find() {
    SmallPtrSet<const Function*, 16> all;
    for (Routine& routine : routines_) all.insert(routine.function);
    for (Routine& routine : routines_) {
      if (is_helper(*routine.function, [&](const Function& user) { return all.contains(&user); })) {
        helpers_.insert(routine.function);
      } else {
        on_entry_[routine.function].emplace();
      }
    }
    find_releasers();
    while (std::exchange(changed_, false)) {
      for (Routine& routine : routines_) solve(routine, false);
    }
    for (Routine& routine : routines_) solve(routine, true);
  }

 private:
  void find_releasers() {
    for (size_t before = SIZE_MAX; std::exchange(before, releasers_.size()) != releasers_.size();) {
      for (Routine& routine : routines_) {
        for (Instruction& at : instructions(*routine.function)) {
          auto* call = dyn_cast<CallBase>(&at);
          if (call != nullptr &&
              (callees_[*call].kind == Callee::kRelease || releasers_.contains(call->getCalledFunction())))
            releasers_.insert(routine.function);
        }
      }
    }
  }

  // Nothing for one of several, such as an item of an array.
  std::optional<Holding> identify(const Routine& routine, const CallBase& call, bool reading) const {
    Origins origins = routine.origins.of(call.getArgOperand(0));
    if (origins.size() != 1 || origins[0].is_local() || origins[0].behind) return std::nullopt;
    APInt offset(64, 0);
    for (const Value* at = call.getArgOperand(0);; at = cast<CallBase>(at)->getArgOperand(0)) {
      at = at->stripAndAccumulateConstantOffsets(program_.module->getDataLayout(), offset, true);
      if (program_.global(at) == origins[0].variable || program_.label(at) == origins[0].variable)
        return Holding{{origins[0].variable, offset.getSExtValue()}, origins[0].base, reading};
      if (!annotation(at)) return std::nullopt;
    }
  }

  void step(const Routine& routine, CallBase& call, Held& held) {
    Callee::Kind kind = callees_[call].kind;
    if (kind == Callee::kOwn) return enter(routine, call, held);
    if (!callees_[call].is_lock() || kind == Callee::kAttempt) return;
    std::optional<Holding> holding =
        identify(routine, call, kind == Callee::kReadBegin || kind == Callee::kReadRetry);
    if (kind == Callee::kAcquire || kind == Callee::kReadBegin) {
      if (holding) held[*holding]++;
      return;
    }
    if (holding && held.contains(*holding)) {
      if (--held[*holding] == 0) held.erase(*holding);
      return;
    }
    // It may be another name for one that is held.
    std::erase_if(held, [&](const auto& entry) { return !holding || entry.first.lock == holding->lock; });
  }

  void enter(const Routine& caller, CallBase& call, Held& held) {
    Function* callee = call.getCalledFunction();
    Held passed;
    for (auto [holding, depth] : held) {
      if (holding.element == nullptr) passed[holding] = depth;
      for (Argument& parameter : callee->args()) {
        if (call.getArgOperand(parameter.getArgNo()) == holding.element)
          passed[{holding.lock, &parameter, holding.reading}] = depth;
      }
    }
    if (caller.role == Role::kRunning && meet(on_entry_[callee], passed)) changed_ = true;
    if (releasers_.contains(callee)) held.clear();
  }

  // A successful attempt counts from the branch that tests it.
  Held along(const Routine& routine, BasicBlock& from, BasicBlock& to, Held held) const {
    auto* branch = dyn_cast<BranchInst>(from.getTerminator());
    if (branch == nullptr || !branch->isConditional()) return held;
    auto [value, sense] = tested(branch->getCondition());
    auto* call = dyn_cast<CallBase>(value);
    if (call == nullptr || call->getParent() != &from || callees_[*call].kind != Callee::kAttempt)
      return held;
    for (Instruction* later = call->getNextNode(); later != branch; later = later->getNextNode()) {
      if (isa<CallBase>(later) && !isa<IntrinsicInst>(later)) return held;
    }
    bool taken_if_true = sense == call->getType()->isIntegerTy(1);  // pthreads return zero
    std::optional<Holding> holding = identify(routine, *call, false);
    if (holding && branch->getSuccessor(taken_if_true ? 1 : 0) != &to) held[*holding]++;
    return held;
  }

  void solve(Routine& routine, bool final) {
    if (routine.role != Role::kRunning || !on_entry_[routine.function]) return;
    std::map<BasicBlock*, std::optional<Held>> at_start;
    std::vector<BasicBlock*> pending{&routine.function->getEntryBlock()};
    at_start[pending[0]] = on_entry_[routine.function];
    std::map<Instruction*, Held> before;
    while (!pending.empty()) {
      BasicBlock* block = pending.back();
      pending.pop_back();
      Held held = *at_start[block];
      for (Instruction& at : *block) {
        if (final && (at.mayReadOrWriteMemory() || isa<ReturnInst>(at))) before[&at] = held;
        if (auto* call = dyn_cast<CallBase>(&at)) step(routine, *call, held);
      }
      for (BasicBlock* next : successors(block)) {
        if (meet(at_start[next], along(routine, *block, *next, held))) pending.push_back(next);
      }
    }
    if (final) conclude(routine, before);
  }

  void conclude(Routine& routine, std::map<Instruction*, Held>& before) {
    for (Access& access : routine.accesses) {
      for (const auto& [holding, depth] : before[access.at]) {
        if (holding.element == nullptr || holding.element == access.origin.base)
          (holding.reading ? access.read_locks : access.locks).insert(holding.lock);
      }
    }
    for (BasicBlock& block : *routine.function) {
      if (!isa<ReturnInst>(block.getTerminator()) || helpers_.contains(routine.function)) continue;
      for (const auto& [holding, depth] : before[block.getTerminator()]) {
        if (!holding.reading)
          program_.error(*block.getTerminator(),
                         "'" + holding.lock.variable->name +
                             "' is still held when this function "
                             "returns, which a replay cannot order; release it first");
      }
    }
  }

  std::vector<Routine>& routines_;
  Program& program_;
  Callees& callees_;
  SmallPtrSet<const Function*, 8> helpers_;
  SmallPtrSet<const Function*, 8> releasers_;
  std::map<const Function*, std::optional<Held>> on_entry_;
  bool changed_ = true;
};

}  // namespace

bool is_helper(const Function& function, function_ref<bool(const Function&)> is_routine) {
  return all_of(function.uses(), [&](const Use& use) {
    auto* call = dyn_cast<CallBase>(use.getUser());
    return call != nullptr && call->isCallee(&use) && is_routine(*call->getFunction());
  });
}

void find_locksets(std::vector<Routine>& routines, Program& program, Callees& callees) {
  Locksets(routines, program, callees).find();
}

}  // namespace flowkeel::pass
