#include "llvm-pass/analysis/routine.hh"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>

#include "llvm-pass/analysis/chance.hh"
#include "llvm-pass/analysis/decisions.hh"

namespace flowkeel::pass {

using namespace llvm;

namespace {

class Scanner {
 public:
  Scanner(Routine& routine, Program& program, Callees& callees)
      : routine_(routine),
        origins_(routine.origins),
        program_(program),
        callees_(callees),
        dominators_(*routine.function) {}

  void scan() {
    for (Instruction& instruction : instructions(*routine_.function)) visit(instruction);
    // Each write into memory that a variable owns is also a write to whatever led there.
    for (size_t i = 0; i < written_sites_.size(); i++) {
      Instruction* site = written_sites_[i];
      auto* call = dyn_cast<CallBase>(site);
      note(*site, site->getOperand(call != nullptr ? first_argument(*call) : 0), Access::kReach, nullptr,
           false);
    }
    if (routine_.role == Role::kSetUp) check_kept_chance(routine_, program_, callees_);
    if (routine_.role != Role::kRunning) return;
    find_spins(routine_, dominators_);
    observe_soft_reads(routine_, program_);
  }

 private:
  Value* bytes(uint64_t count) const {
    return ConstantInt::get(Type::getInt64Ty(routine_.function->getContext()), count);
  }
  Value* size_of(Type* type) const { return bytes(program_.module->getDataLayout().getTypeStoreSize(type)); }

  // A call through a pointer cannot be told from any other.
  void check_function_pointers(Instruction& at) {
    auto* call = dyn_cast<CallBase>(&at);
    for (Use& operand : at.operands()) {
      if (!isa<GlobalValue, ConstantExpr>(operand) || (call != nullptr && call->isCallee(&operand))) continue;
      walk_references(cast<Constant>(operand), [&](GlobalValue& value) {
        auto* function = dyn_cast<Function>(&value);
        if (function == nullptr) return true;
        const Callee& callee = callees_[*function];
        if (callee.kind == Callee::kObserved || callee.replacement != nullptr)
          program_.error(
              at, "a call of '" + callee.name + "' through a pointer would not be logged; call it by name");
        return false;
      });
    }
  }

  void visit(Instruction& at) {
    check_function_pointers(at);
    if (auto* load = dyn_cast<LoadInst>(&at)) {
      note(at, load->getPointerOperand(), Access::kRead);
    } else if (isa<StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(at)) {
      Value* address = at.getOperand(isa<StoreInst>(at) ? 1 : 0);
      Value* value = at.getOperand(isa<StoreInst>(at) ? 0 : at.getNumOperands() - 1);
      if (!isa<StoreInst>(at)) note(at, address, Access::kRead);
      note(at, address, Access::kWrite, size_of(value->getType()));
      check_stored(at, address, reachable(value));
    } else if (auto* memory = dyn_cast<MemIntrinsic>(&at)) {
      if (auto* copy = dyn_cast<MemTransferInst>(memory)) {
        note(at, copy->getRawSource(), Access::kRead);
        check_stored(at, copy->getRawDest(), origins_.inside(copy->getRawSource()));
      }
      note(at, memory->getRawDest(), Access::kWrite, memory->getLength());
    } else if (const Variable* label = program_.label(&at)) {
      check_label(at, *label);
    } else if (auto* call = dyn_cast<CallBase>(&at)) {
      visit_call(*call);
    } else if (isa<ReturnInst>(at) && at.getNumOperands() != 0) {
      if (const Variable* variable = first_marked(origins_.of(at.getOperand(0))))
        program_.error(at, "the address of " + quoted(*variable) +
                               " is returned from a virtual or recursive function, "
                               "and cannot be followed; return the value, or an index");
    }
  }

  Origins reachable(Value* value) const {
    Origins all = origins_.of(value);
    all.append(origins_.inside(value));
    return all;
  }
  static const Variable* first_marked(const Origins& origins) {
    const auto* found = find_if(origins, [](const Origin& origin) { return origin.is_marked(); });
    return found != origins.end() ? found->label : nullptr;
  }

  void check_stored(Instruction& at, Value* address, Origins stored) {
    if (origins_.only_local(address)) return;
    // What the user saves and loads may point into itself, and so may soft state.
    for (const Origin& holder : origins_.of(address)) {
      if (holder.is_marked() && (holder.variable->custom || holder.is(Nature::kSoft)))
        erase_if(stored, [&](const Origin& origin) { return origin.label == holder.label; });
    }
    // That includes memory that has just been allocated for it.
    if (auto* made = dyn_cast<CallBase>(getUnderlyingObject(address));
        made != nullptr && made->returnDoesNotAlias())
      erase_if(stored, [](const Origin& origin) { return isa_and_nonnull<LoadInst>(origin.site); });
    if (const Variable* variable = first_marked(stored))
      program_.error(at, "the address of " + quoted(*variable) +
                             " is saved here, and what is done through it cannot be "
                             "followed; save an index or a key, and name the variable at each use");
  }

  void check_label(Instruction& at, const Variable& label) {
    if (label.nature != Nature::kState || routine_.role != Role::kRunning) return;
    const Callee& self = callees_[*routine_.function];
    if (self.is_constructor || self.base == "operator=" || routine_.sheltered) return;
    Origins origins = origins_.of(&at);
    if (origins.empty() || any_of(origins, [](const Origin& origin) { return origin.behind; }))
      program_.error(at,
                     quoted(label) +
                         " is reached through a pointer that cannot be followed; make its struct a member "
                         "of the element, and name that member here");
  }

  // The runtime constructs a function's static itself, so the function's own code for that is never run.
  bool constructs(Instruction& at, const Variable& variable) const {
    GlobalVariable* guard = program_.guard(variable);
    return guard != nullptr && any_of(guard->users(), [&](User* user) {
             auto* call = dyn_cast<CallBase>(user);
             return call != nullptr && call->getFunction() == routine_.function &&
                    dominators_.dominates(call, &at);
           });
  }

  void note(Instruction& at, Value* address, Access::Kind kind, Value* size = nullptr, bool certain = true) {
    for (const Origin& origin : origins_.of(address)) note({&at, origin, kind, address, size}, certain);
  }

  void note(Access access, bool certain) {
    const Origin& origin = access.origin;
    Instruction& at = *access.at;
    if (origin.is_local()) return;
    if (origin.is(Nature::kPlain)) {
      bool runs = routine_.role == Role::kRunning || access.exposes();
      if (runs && access.writes() && certain)
        program_.warn(
            at,
            Twine(origin.behind ? "what " + quoted(*origin.label) + " points to" : quoted(*origin.label)) +
                " is written here, and a crash would lose it; mark it FLOWKEEL_STATE, or FLOWKEEL_SOFT if "
                "that does not matter");
      return;
    }
    if ((routine_.role == Role::kSetUp && !access.exposes()) || constructs(at, *origin.variable)) return;
    if (origin.variable->place == Variable::Place::kField && access.needs_guard()) return;
    if (origin.variable->place == Variable::Place::kMember &&
        !(origin.base && dominators_.dominates(origin.base, &at)))
      return program_.error(at, "there is no telling here whose " + quoted(*origin.variable) +
                                    " this is; keep a pointer to "
                                    "the element, and not to its member");
    auto* length = dyn_cast_or_null<ConstantInt>(access.size);
    if (length != nullptr && origin.site == nullptr && length->getZExtValue() > origin.variable->size)
      return program_.error(
          at, "this writes past the end of " + quoted(*origin.variable) + "; write each variable by itself");
    if (routine_.role == Role::kReader && origin.is(Nature::kState) && access.writes() && certain)
      return program_.error(at, "a read handler changes " + quoted(*origin.label) +
                                    ", which would not be logged; use a write "
                                    "handler, or look a key up with get() or find()");
    if (access.kind == Access::kSpread && origin.site == nullptr) access.kind = Access::kWriteAll;
    if (access.writes() && origin.site != nullptr) written_sites_.insert(origin.site);
    routine_.accesses.push_back(access);
  }

  void visit_call(CallBase& call) {
    const Callee& callee = callees_[call];
    Chance chance = chance_of(call);
    if (chance == Chance::kUnknown) warn_unknown(call, callee);
    bool by_chance =
        callee.kind == Callee::kObserved || (chance != Chance::kNone && chance != Chance::kUnknown);
    if (by_chance && !call.getType()->isVoidTy()) routine_.observed.push_back(&call);
    if (auto* intrinsic = dyn_cast<IntrinsicInst>(&call)) {
      if (intrinsic->isAssumeLikeIntrinsic() || call.doesNotAccessMemory() ||
          call.getIntrinsicID() == Intrinsic::prefetch)
        return;
    }
    if (callee.kind == Callee::kRefused)
      return program_.error(call, "'" + callee.name + "' " + callee.refusal);
    if (callee.is_lock()) return visit_lock(call, callee);
    if (callee.kind == Callee::kExposes) return visit_exposure(call, callee);

    const Variable* given = nullptr;
    const Variable* writable = nullptr;
    for (unsigned i = 0; i < call.arg_size(); i++) {
      const Variable* variable = first_marked(reachable(call.getArgOperand(i)));
      if (variable != nullptr) given = variable;
      if (variable != nullptr && callee.may_write(call, i)) writable = variable;
      visit_argument(call, callee, i);
    }
    bool keeps = callee.scope == "Timer" || callee.scope == "Task";
    bool lost = callee.kind == Callee::kOutward
                    ? given != nullptr
                    : writable != nullptr && (callee.kind == Callee::kUnknown || keeps);
    if (lost)
      program_.error(call, "the address of " + quoted(*given) + " is passed to " +
                               (callee.base.empty() ? callee.name : "'" + callee.name + "'") +
                               ", which cannot be followed; pass a copy, and assign the result");
    if (callee.kind == Callee::kUnknown) warn_unknown(call, callee);
    if ((callee.kind == Callee::kOutward || callee.kind == Callee::kUnknown) && given == nullptr &&
        !routine_.sheltered)
      routine_.departures.push_back(&call);
    if (callee.kind == Callee::kOwn) routine_.calls.push_back(&call);
    if (callee.kind == Callee::kOwn && given != nullptr) routine_.loans.emplace_back(&call, given);
    if (callee.kind == Callee::kContainer && call.arg_size() > first_argument(call)) {
      Value* self = call.getArgOperand(first_argument(call));
      if (first_marked(origins_.of(self)) == nullptr) check_stored(call, self, origins_.kept_by(call));
    }
  }

  void warn_unknown(CallBase& call, const Callee& callee) {
    if (routine_.role != Role::kRunning) return;
    program_.warn(call, "'" + callee.name +
                            "' is not known to the pass, and a replay calls it again; if it may answer "
                            "differently, pass its result through flowkeel::observed()");
  }

  void visit_lock(CallBase& call, const Callee& callee) {
    if (callee.kind == Callee::kRelease) return;
    if (routine_.sheltered)
      program_.error(call,
                     "a container calls this function in the middle of a change, so it may take no lock");
    routine_.departures.push_back(&call);
  }

  void visit_exposure(CallBase& call, const Callee& callee) {
    bool data = StringRef(callee.base).contains("data_handlers");
    auto* flags = data ? dyn_cast<ConstantInt>(call.getArgOperand(2)) : nullptr;
    constexpr uint64_t kWriteFlag = 2;  // on every host
    bool writable =
        flags != nullptr ? (flags->getZExtValue() & kWriteFlag) != 0 : callee.base != "add_read_handler";
    for (Value* argument : drop_begin(call.args(), 3)) {
      for (const Origin& origin : origins_.of(argument)) {
        if (origin.is_marked() && origin.site != nullptr)
          program_.error(
              call, "an item of " + quoted(*origin.label) + " may move; give the handler its index or key");
        note({&call, origin, writable ? Access::kExposeToWrites : Access::kExposeToReads, argument,
              bytes(data ? 1 : 0)},
             !origin.behind);
      }
    }
  }

  void visit_argument(CallBase& call, const Callee& callee, unsigned number) {
    Value* argument = call.getArgOperand(number);
    if (!argument->getType()->isPointerTy()) return;
    bool container = callee.kind == Callee::kContainer;
    bool self = number == first_argument(call);
    if (self && callee.kind == Callee::kScheduling) return;
    uint64_t extent = call.getParamDereferenceableBytes(number);
    if (Type* type = call.getParamElementType(number))
      extent = cast<ConstantInt>(size_of(type))->getZExtValue();
    bool writes = callee.may_write(call, number);
    if (container)
      writes = writes && (self ? !callee.reaches() || callee.reshapes() : extent != 0 || number == 0);
    bool certain = container ? self : call.isInlineAsm() || callee.assigns();
    if (writes && call.isInlineAsm()) note(call, argument, Access::kRead);

    if (!writes) {
      note(call, argument, Access::kRead);
    } else if (container && self && callee.reshapes()) {
      note(call, argument, Access::kReshape);
    } else {
      note(call, argument, extent != 0 ? Access::kWrite : Access::kSpread,
           extent != 0 ? bytes(extent) : nullptr, certain);
    }
    for (const Origin& origin : origins_.inside(argument))
      note({&call, origin, writes && !container ? Access::kWriteAll : Access::kRead, argument}, false);
  }

  Routine& routine_;
  const OriginAnalysis& origins_;
  Program& program_;
  Callees& callees_;
  DominatorTree dominators_;
  SmallSetVector<Instruction*, 8> written_sites_;
};

}  // namespace

bool Access::observable() const {
  if (auto* call = dyn_cast<CallBase>(at);
      call != nullptr && !(call->isInlineAsm() && !call->getType()->isVoidTy()))
    return kind == kRead && isa<MemTransferInst>(call);
  return kind == kRead && !at->getType()->isPointerTy();
}

Routine::Routine(Function& function, Role role, bool sheltered, Program& program, Callees& callees)
    : function(&function), role(role), sheltered(sheltered), origins(function, program, callees) {
  Scanner(*this, program, callees).scan();
}

}  // namespace flowkeel::pass
