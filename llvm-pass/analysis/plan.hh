// The whole analysis: what each routine does, and which lock guards each variable. It changes nothing.
#pragma once

#include "llvm-pass/analysis/routine.hh"

namespace flowkeel::pass {

struct Guard {
  enum Kind : uint8_t {
    kNone,        // nothing writes the variable once it runs
    kUsersLock,   // which is held at every access
    kSeqLock,     // the same, but that some reads are in its read sections
    kProtecting,  // the pass adds one
  };

  Kind kind = kNone;
  Lock lock;
};

class Plan {
 public:
  Plan(llvm::ArrayRef<llvm::Function*> functions, Program& program, Callees& callees);

  const std::vector<Routine>& routines() const { return routines_; }
  Guard guard(const Variable& variable) const;

 private:
  void check_loans(Program& program) const;
  void choose_guards(bool audit);
  void check_references(Program& program, Callees& callees) const;

  std::vector<Routine> routines_;
  std::map<const Variable*, Guard> guards_;
};

}  // namespace flowkeel::pass
