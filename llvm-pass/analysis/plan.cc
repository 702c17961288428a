#include "llvm-pass/analysis/plan.hh"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>

#include "llvm-pass/analysis/locksets.hh"

namespace flowkeel::pass {

using namespace llvm;

namespace {

Role own_role(const Function& function, const Callee& callee, const Program& program) {
  if (function.getSection() == ".text.startup") return Role::kSetUp;
  if (callee.parameters == "(Element*, void*)" && function.hasStructRetAttr()) return Role::kReader;
  StringRef name = StringRef(callee.scope).split('<').first;
  if (!program.elements.contains(name.substr(name.rfind(':') + 1))) return Role::kRunning;
  bool sets_up = callee.is_constructor ||
                 is_contained<StringRef>(
                     {"configure", "live_reconfigure", "initialize", "add_handlers", "cleanup", "take_state",
                      "static_initialize", "static_cleanup", "cast", "port_cast", "thread_configure"},
                     StringRef(callee.base));
  return sets_up ? Role::kSetUp : Role::kRunning;
}

// A helper has the most demanding role of those that call it.
std::map<const Function*, Role> find_roles(ArrayRef<Function*> functions, const Program& program,
                                           Callees& callees) {
  std::map<const Function*, Role> roles;
  for (Function* function : functions) {
    bool helper = is_helper(*function, [&](const Function& user) { return is_contained(functions, &user); });
    roles[function] = helper ? Role::kSetUp : own_role(*function, callees[*function], program);
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (Function* function : functions) {
      for (const User* user : function->users()) {
        const auto* call = dyn_cast<CallBase>(user);
        if (call == nullptr || call->getCalledFunction() != function || !roles.contains(call->getFunction()))
          continue;
        Role callers = roles[call->getFunction()];
        if (callers > roles[function]) roles[function] = callers, changed = true;
      }
    }
  }
  return roles;
}

SmallPtrSet<const GlobalValue*, 16> called_by_containers(const Program& program, Callees& callees) {
  std::vector<Constant*> containers;
  for (Function& function : *program.module) {
    if (callees[function].kind == Callee::kContainer) containers.push_back(&function);
  }
  SmallPtrSet<const GlobalValue*, 16> called;
  walk_references(containers,
                  [&](GlobalValue& value) { return isa<Function>(value) && called.insert(&value).second; });
  return called;
}

bool is_in_initializer(const Value& value) {
  return any_of(value.users(), [](const User* user) {
    if (const auto* holder = dyn_cast<GlobalVariable>(user)) return !holder->getName().startswith("llvm.");
    return isa<Constant>(user) && is_in_initializer(*user);
  });
}

// The user's functions are known by their line tables, which a flag or an attribute can take away.
void check_nothing_is_missed(ArrayRef<Function*> functions, Program& program) {
  for (Function& function : *program.module) {
    if (is_contained(functions, &function) || function.getSection() == ".text.startup") continue;
    for (Instruction& at : instructions(function)) {
      const Variable* variable = program.label(&at);
      for (Value* operand : at.operand_values()) {
        if (variable == nullptr) variable = program.global(operand->stripInBoundsOffsets());
      }
      if (variable != nullptr && variable->nature == Nature::kState)
        return program.error(*variable,
                             "'" + variable->name +
                                 "' is used in code that has no line table or is in a system "
                                 "header; leave out nodebug, -isystem and any flag that renames files");
    }
  }
}

bool saves_pointers(const Routine& routine) {
  return any_of(instructions(*routine.function), [&](const Instruction& at) {
    const auto* store = dyn_cast<StoreInst>(&at);
    if (store == nullptr || !store->getValueOperand()->getType()->isPointerTy()) return false;
    return any_of(routine.origins.of(store->getPointerOperand()),
                  [](const Origin& origin) { return !origin.is_local(); });
  });
}

}  // namespace

Plan::Plan(ArrayRef<Function*> functions, Program& program, Callees& callees) {
  for (const Variable& variable : program.variables) {
    const GlobalVariable* global = program.global(variable);
    if (variable.nature != Nature::kPlain && global != nullptr && is_in_initializer(*global))
      program.error(variable, "the address of '" + variable.name +
                                  "' is in a constant or another global's first value, "
                                  "and cannot be followed; keep an index, and name the variable at each use");
  }
  check_nothing_is_missed(functions, program);
  std::map<const Function*, Role> roles = find_roles(functions, program, callees);
  auto sheltered = called_by_containers(program, callees);
  routines_.reserve(functions.size());
  for (Function* function : functions)
    routines_.emplace_back(*function, roles[function], sheltered.contains(function), program, callees);
  check_loans(program);
  find_locksets(routines_, program, callees);
  choose_guards(program.audit);
  if (!program.audit) check_references(program, callees);
}

// The caller answers for all that a recursive function does through a pointer, so it must keep its lock
// meanwhile.
void Plan::check_loans(Program& program) const {
  SmallPtrSet<const Function*, 8> unsafe;
  auto calls_unsafe = [&](const CallBase* call) { return unsafe.contains(call->getCalledFunction()); };
  for (size_t before = SIZE_MAX; std::exchange(before, unsafe.size()) != unsafe.size();) {
    for (const Routine& routine : routines_) {
      if (!routine.departures.empty() || saves_pointers(routine) || any_of(routine.calls, calls_unsafe))
        unsafe.insert(routine.function);
    }
  }
  for (const Routine& routine : routines_) {
    for (auto [call, variable] : routine.loans) {
      if (routine.role != Role::kSetUp && calls_unsafe(call))
        program.error(*call, "the address of '" + variable->name +
                                 "' is passed to a recursive or very large function "
                                 "that takes a lock, calls out or saves a pointer; pass an index or a copy");
    }
  }
}

void Plan::choose_guards(bool audit) {
  std::map<const Variable*, std::vector<const Access*>> counted;
  for (const Routine& routine : routines_) {
    for (const Access& access : routine.accesses) {
      bool runs = access.exposes() ? access.writes() : routine.role == Role::kRunning;
      if (runs && access.needs_guard()) counted[access.origin.variable].push_back(&access);
    }
  }
  for (const auto& entry : counted) {
    const auto& accesses = entry.second;
    auto writer = find_if(accesses, [](const Access* access) { return access->writes(); });
    if (writer == accesses.end()) continue;
    Guard& guard = guards_[entry.first] = {Guard::kProtecting, {}};
    for (const Lock& lock : audit ? std::set<Lock>() : (*writer)->locks) {
      auto holds = [&](const Access* access) { return access->locks.contains(lock); };
      auto holds_or_reads = [&](const Access* access) {
        return holds(access) ||
               (access->read_locks.contains(lock) && access->observable() && entry.first->plain_data);
      };
      if (!all_of(accesses, holds_or_reads)) continue;
      guard = {all_of(accesses, holds) ? Guard::kUsersLock : Guard::kSeqLock, lock};
      break;
    }
  }
}

// While the protecting lock is given up, another thread may erase an item, or move it.
void Plan::check_references(Program& program, Callees& callees) const {
  std::set<const Variable*> unstable;
  for (const Routine& routine : routines_) {
    for (const Access& access : routine.accesses) {
      auto* call = dyn_cast<CallBase>(access.at);
      if (call == nullptr || access.kind != Access::kReshape) continue;
      const Callee& callee = callees[*call];
      if (!callee.is_table() || !is_contained<StringRef>({"operator[]", "find_insert", "set"}, callee.base))
        unstable.insert(access.origin.variable);
    }
  }
  for (const Routine& routine : routines_) {
    if (routine.role != Role::kRunning || routine.departures.empty()) continue;
    DominatorTree dominators(*routine.function);
    for (const Access& access : routine.accesses) {
      const Origin& origin = access.origin;
      if (origin.site == nullptr || !unstable.contains(origin.variable) || !access.locks.empty()) continue;
      auto between = [&](const CallBase* departure) {
        return dominators.dominates(origin.site, departure) && dominators.dominates(departure, access.at);
      };
      if (any_of(routine.departures, between))
        program.warn(*access.at, "an item of " + quoted(*origin.variable) +
                                     " is used here after a push, a lock or a call "
                                     "that lets other threads remove it; look it up again");
    }
  }
}

Guard Plan::guard(const Variable& variable) const {
  auto found = guards_.find(&variable);
  return found != guards_.end() ? found->second : Guard();
}

}  // namespace flowkeel::pass
