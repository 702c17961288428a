// What one function does with the user's variables, once all that it can follow has been inlined into it.
#pragma once

#include "llvm-pass/analysis/origins.hh"

namespace flowkeel::pass {

// In the order of how much is asked of it.
enum class Role : uint8_t {
  kSetUp,    // it runs on every node, before any state is logged
  kReader,   // a read handler, which no replay repeats
  kRunning,  // for a packet, a timer, a task or a write handler
};

struct Lock {
  const Variable* variable = nullptr;
  int64_t offset = 0;  // within it

  auto operator<=>(const Lock&) const = default;
};

struct Access {
  // The first four are annotated::Change's.
  enum Kind : uint8_t {
    kWrite,
    kSpread,
    kReshape,
    kReach,
    kWriteAll,
    kRead,
    kExposeToWrites,
    kExposeToReads
  };

  llvm::Instruction* at;
  Origin origin;
  Kind kind;
  llvm::Value* address;
  llvm::Value* size = nullptr;  // of a write; one byte if null

  // The locks that are held, and can guard this variable, and the seqlocks whose read section it is in.
  std::set<Lock> locks{};
  std::set<Lock> read_locks{};

  bool writes() const { return kind != kRead && kind != kExposeToReads; }
  bool exposes() const { return kind == kExposeToWrites || kind == kExposeToReads; }
  // Whether what it reads can be put in the log.
  bool observable() const;
  // Soft numbers are observed, and need no lock.
  bool needs_guard() const { return origin.is(Nature::kState) || !origin.label->plain_data; }
};

struct Routine {
  Routine(llvm::Function& function, Role role, bool sheltered, Program& program, Callees& callees);

  llvm::Function* function;
  Role role;
  // A container may call it in the middle of a change, as it does a key's hashcode(). It then keeps the lock.
  bool sheltered;
  OriginAnalysis origins;

  std::vector<Access> accesses;
  // Calls that may wait or run other elements, which no protecting lock may be held across.
  std::vector<llvm::CallBase*> departures;
  // Loops that wait for another thread to change some state.
  std::vector<llvm::BasicBlock*> spins;
  // Instructions whose results a replay takes from the log.
  std::vector<llvm::Instruction*> observed;
  // Calls of other routines, and those among them that are given pointers into state.
  std::vector<llvm::CallBase*> calls;
  std::vector<std::pair<llvm::CallBase*, const Variable*>> loans;
};

}  // namespace flowkeel::pass
