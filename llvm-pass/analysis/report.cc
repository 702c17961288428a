#include "llvm-pass/analysis/report.hh"

#include <llvm/IR/InstIterator.h>
#include <llvm/Support/JSON.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

std::string lock_name(const Lock& lock) {
  return lock.variable->name + (lock.offset != 0 ? "+" + std::to_string(lock.offset) : "");
}

json::Array list_accesses(const Variable& variable, const Plan& plan, const Program& program) {
  struct Line {
    bool writes = false;
    std::set<Lock> locks;
  };
  std::map<Place, Line> lines;
  for (const Routine& routine : plan.routines()) {
    for (const Access& access : routine.accesses) {
      if (access.origin.label != &variable) continue;
      std::set<Lock> locks = access.locks;
      locks.insert(access.read_locks.begin(), access.read_locks.end());
      Line& line = lines.try_emplace(program.place(*access.at), Line{false, locks}).first->second;
      line.writes = line.writes || access.writes();
      std::erase_if(line.locks, [&](const Lock& lock) { return !locks.contains(lock); });
    }
  }
  json::Array list;
  for (const auto& [place, line] : lines) {
    json::Array locks;
    for (const Lock& lock : line.locks) locks.push_back(lock_name(lock));
    list.push_back(json::Object{{"file", place.file},
                                {"line", place.line},
                                {"access", line.writes ? "write" : "read"},
                                {"locks", std::move(locks)}});
  }
  return list;
}

json::Array list_variables(const Plan& plan, const Program& program) {
  constexpr const char* kGuards[] = {"none", "lock", "seqlock", "protecting lock"};
  json::Array list;
  for (const Variable& variable : program.variables) {
    bool state = variable.nature == Nature::kState;
    if (variable.nature == Nature::kPlain || (state && variable.place == Variable::Place::kField)) continue;
    Guard guard = plan.guard(variable);
    list.push_back(json::Object{{"name", variable.name},
                                {"type", variable.type},
                                {"file", variable.file},
                                {"line", variable.line},
                                {"kind", state ? "state" : "soft"},
                                {"guard", kGuards[guard.kind]},
                                {"lock", guard.lock.variable ? json::Value(lock_name(guard.lock)) : nullptr},
                                {"accesses", list_accesses(variable, plan, program)}});
  }
  return list;
}

using Sites = std::set<std::pair<Place, std::string>>;

json::Array list_sites(const Sites& sites) {
  json::Array list;
  for (const auto& [place, what] : sites)
    list.push_back(json::Object{{"file", place.file}, {"line", place.line}, {"what", what}});
  return list;
}

}  // namespace

void write_report(const Plan& plan, Program& program, Callees& callees) {
  Sites ordered;
  Sites observed;
  Sites scheduled;
  for (const Routine& routine : plan.routines()) {
    if (routine.role != Role::kRunning) continue;
    for (const Access& access : routine.accesses) {
      if (is_contained(routine.observed, access.at) && access.origin.is(Nature::kSoft))
        observed.emplace(program.place(*access.at), access.origin.label->name);
    }
    for (Instruction& at : instructions(*routine.function)) {
      auto* call = dyn_cast<CallBase>(&at);
      if (call == nullptr) continue;
      const Callee& callee = callees[*call];
      Sites* sites = nullptr;
      if (callee.is_lock()) {
        if (callee.kind != Callee::kRelease && callee.kind != Callee::kReadRetry) sites = &ordered;
      } else if (callee.kind == Callee::kScheduling) {
        sites = &scheduled;
      } else if (callee.replacement != nullptr ||
                 (is_contained(routine.observed, call) && !isa<MemIntrinsic>(call))) {
        sites = &observed;
      }
      if (sites != nullptr) sites->emplace(program.place(at), callee.name);
    }
  }
  std::error_code error;
  raw_fd_ostream out(program.report_path, error);
  if (error) return program.module->getContext().emitError(program.report_path + ": " + error.message());
  out << json::Value(json::Object{{"variables", list_variables(plan, program)},
                                  {"ordered", list_sites(ordered)},
                                  {"observed", list_sites(observed)},
                                  {"scheduled", list_sites(scheduled)}});
}

}  // namespace flowkeel::pass
