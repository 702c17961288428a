#include "llvm-pass/transform/instrument.hh"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

#include "llvm-pass/analysis/chance.hh"

namespace flowkeel::pass {

using namespace llvm;

namespace {

class Instrumenter {
 public:
  Instrumenter(const Routine& routine, const Plan& plan, const Program& program, Callees& callees)
      : routine_(routine),
        plan_(plan),
        program_(program),
        callees_(callees),
        builder_(routine.function->getContext()),
        observed_(routine.observed) {
    for (const Access& access : routine.accesses) accesses_[access.at].push_back(&access);
  }

  void run() {
    for (BasicBlock& block : *routine_.function) instrument_block(block);
    if (protects_) release_on_return();
    for (Instruction* at : observed_) observe(*at);
    for (Instruction& at : instructions(*routine_.function)) redirect(at);
  }

 private:
  void move_to(Instruction& at) {
    builder_.SetInsertPoint(&at);
    if (DISubprogram* scope = routine_.function->getSubprogram(); scope != nullptr && !at.getDebugLoc())
      builder_.SetCurrentDebugLocation(DILocation::get(scope->getContext(), 0, 0, scope));
  }

  Value* call(StringRef name, SmallVector<Value*, 6> arguments = {}) {
    Function* hook = program_.hooks.lookup(name);
    for (Argument& parameter : hook->args()) {
      Value*& argument = arguments[parameter.getArgNo()];
      if (parameter.getType()->isIntegerTy())
        argument = builder_.CreateZExtOrTrunc(argument, parameter.getType());
    }
    CallInst* made = builder_.CreateCall(hook, arguments);
    made->setAttributes(hook->getAttributes().removeFnAttributes(builder_.getContext()));
    return made;
  }

  void instrument_block(BasicBlock& block) {
    // What has been done already, as far as this block can tell.
    std::optional<Value*> locked;
    std::set<std::pair<const Variable*, Value*>> read;
    if (is_contained(routine_.spins, &block)) {
      move_to(*block.getFirstInsertionPt());
      call("unprotect");
    }
    for (Instruction& at : make_early_inc_range(block)) {
      for (const Access* access : accesses_.lookup(&at)) {
        const Origin& origin = access->origin;
        if (!access->needs_guard()) continue;
        move_to(at);
        Guard guard = plan_.guard(*origin.variable);
        if (guard.kind == Guard::kProtecting && !access->exposes() &&
            std::exchange(locked, origin.base) != origin.base) {
          call("protect", {element(origin), builder_.getInt1(origin.base == nullptr)});
          protects_ = true;
        }
        if (guard.kind == Guard::kSeqLock && routine_.role == Role::kRunning &&
            !access->locks.contains(guard.lock) && !access->exposes() && !is_contained(observed_, &at))
          observed_.push_back(&at);
        if (!origin.is(Nature::kState)) continue;
        if (access->kind != Access::kRead ||
            (routine_.role == Role::kRunning && read.emplace(origin.variable, origin.base).second))
          announce(*access);
      }
      auto* made = dyn_cast<CallBase>(&at);
      if (made == nullptr) continue;
      Callee::Kind kind = callees_[*made].kind;
      if (is_contained(routine_.departures, made)) depart(*made);
      if (is_contained(routine_.departures, made) || kind == Callee::kOwn || kind == Callee::kScheduling)
        locked.reset();
    }
  }

  Value* element(const Origin& origin) {
    return origin.base != nullptr ? origin.base : ConstantPointerNull::get(builder_.getPtrTy());
  }

  void announce(const Access& access) {
    SmallVector<Value*, 6> arguments{element(access.origin), builder_.getInt32(access.origin.variable->slot),
                                     builder_.getInt1(access.origin.base == nullptr)};
    if (access.kind == Access::kRead || access.kind == Access::kWriteAll) {
      call(access.kind == Access::kRead ? "read" : "write_all", arguments);
      return;
    }
    arguments.append({access.exposes() ? builder_.getInt1(access.writes()) : builder_.getInt8(access.kind),
                      access.address, access.size != nullptr ? access.size : builder_.getInt64(1)});
    call(access.exposes() ? "expose" : "write", arguments);
  }

  void depart(CallBase& departure) {
    if (routine_.role == Role::kSetUp) return;
    move_to(departure);
    Callee::Kind kind = callees_[departure].kind;
    bool may_be_own = departure.isIndirectCall() || kind == Callee::kUnknown;
    Value* before = call("leave", {builder_.getInt1(may_be_own)});
    move_to(*departure.getNextNode());
    call("come_back", {before});
  }

  void release_on_return() {
    move_to(*routine_.function->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    Value* callers = call("begin");
    for (BasicBlock& block : *routine_.function) {
      if (!isa<ReturnInst>(block.getTerminator())) continue;
      move_to(*block.getTerminator());
      call("end", {callers});
    }
  }

  void observe(Instruction& at) {
    move_to(*at.getNextNode());
    if (auto* copy = dyn_cast<MemTransferInst>(&at)) {
      call("observe", {copy->getRawDest(), copy->getLength()});
      return;
    }
    SmallVector<Use*> uses(make_pointer_range(at.uses()));
    Chance chance = isa<CallBase>(at) ? chance_of(cast<CallBase>(at)) : Chance::kOther;
    Value* result = chance == Chance::kCycles || chance == Chance::kCycleHalves ? element_cycles(&at, chance)
                                                                                : logged(&at);
    for (Use* use : uses) use->set(result);
  }

  Value* logged(Value* value) {
    if (auto* record = dyn_cast<StructType>(value->getType()))
      return logged_members(value, 0, record->getNumElements());
    Type* type = value->getType()->isIntegerTy(1) ? builder_.getInt8Ty() : value->getType();
    Value* local = IRBuilder<>(&routine_.function->getEntryBlock().front()).CreateAlloca(type);
    builder_.CreateStore(builder_.CreateZExtOrBitCast(value, type), local);
    call("observe", {local, builder_.getInt64(program_.module->getDataLayout().getTypeStoreSize(type))});
    return builder_.CreateTruncOrBitCast(builder_.CreateLoad(type, local), value->getType());
  }

  Value* logged_members(Value* record, unsigned from, unsigned to) {
    for (unsigned i = from; i < to; i++)
      record = builder_.CreateInsertValue(record, logged(builder_.CreateExtractValue(record, i)), i);
    return record;
  }

  Value* element_cycles(Value* reading, Chance chance) {
    auto* record = dyn_cast<StructType>(reading->getType());
    if (record == nullptr) return call("cycles", {reading});
    auto member = [&](unsigned i) {
      return builder_.CreateZExt(builder_.CreateExtractValue(reading, i), builder_.getInt64Ty());
    };
    bool halves = chance == Chance::kCycleHalves;
    Value* cycles = call(
        "cycles", {halves ? builder_.CreateOr(member(0), builder_.CreateShl(member(1), 32)) : member(0)});
    SmallVector<Value*, 2> parts{cycles};
    if (halves) parts = {builder_.CreateAnd(cycles, UINT32_MAX), builder_.CreateLShr(cycles, 32)};
    for (unsigned i = 0; i < parts.size(); i++)
      reading =
          builder_.CreateInsertValue(reading, builder_.CreateTrunc(parts[i], record->getElementType(i)), i);
    return logged_members(reading, parts.size(), record->getNumElements());
  }

  void redirect(Instruction& at) {
    auto* made = dyn_cast<CallBase>(&at);
    if (made == nullptr || callees_[*made].replacement == nullptr) return;
    made->setCalledOperand(callees_[*made].replacement);
    // What was promised of the original, such as that it touches no memory, is not true of this one.
    made->setAttributes(made->getAttributes().removeFnAttributes(builder_.getContext()));
  }

  const Routine& routine_;
  const Plan& plan_;
  const Program& program_;
  Callees& callees_;
  IRBuilder<> builder_;
  DenseMap<const Instruction*, SmallVector<const Access*, 2>> accesses_;
  std::vector<Instruction*> observed_;
  bool protects_ = false;
};

}  // namespace

void instrument(const Plan& plan, Program& program, Callees& callees) {
  for (const Routine& routine : plan.routines()) Instrumenter(routine, plan, program, callees).run();
}

}  // namespace flowkeel::pass
