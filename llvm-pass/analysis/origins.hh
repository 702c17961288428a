// For each value in a function, the variables that it may point into.
#pragma once

#include "llvm-pass/analysis/callees.hh"

#include <llvm/ADT/DenseMap.h>

namespace flowkeel::pass {

struct Origin {
  const Variable* variable = nullptr;  // null for a local
  const Variable* label = nullptr;     // the variable, or the field of it whose mark differs
  llvm::Value* base = nullptr;         // the element of a member, or the local itself
  // What gave access to memory that the variable owns: a call of a container's method, or a load of a
  // pointer.
  llvm::Instruction* site = nullptr;
  bool behind = false;  // in whatever an unmarked pointer points to

  bool is_local() const { return variable == nullptr; }
  bool is(Nature nature) const { return label != nullptr && label->nature == nature; }
  bool is_marked() const { return is(Nature::kState) || is(Nature::kSoft); }
  bool operator==(const Origin&) const = default;
};

using Origins = llvm::SmallVector<Origin, 2>;

// It ignores the order of instructions, so a local holds all that is ever stored in it.
class OriginAnalysis {
 public:
  OriginAnalysis(llvm::Function& function, const Program& program, Callees& callees);

  Origins of(const llvm::Value* value) const;
  // Of the pointers in the locals that `value` points to, however deep.
  Origins inside(const llvm::Value* value) const;
  // Of the pointers that a container may keep from this call.
  Origins kept_by(const llvm::CallBase& call) const;
  bool only_local(const llvm::Value* value) const;

 private:
  Origins evaluate(llvm::Instruction& instruction);
  Origins labelled(const Variable& label, llvm::Value* address) const;
  Origins loaded(llvm::LoadInst& load) const;
  Origins held_by(const llvm::Value* address) const;
  Origins returned(llvm::CallBase& call);
  void store(const llvm::Value* address, const Origins& stored);

  const Program& program_;
  Callees& callees_;
  llvm::DenseMap<const llvm::Value*, Origins> values_;
  llvm::DenseMap<const llvm::Value*, Origins> contents_;
  bool changed_ = true;
};

}  // namespace flowkeel::pass
