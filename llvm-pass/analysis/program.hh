// A package as the Clang half of the plugin left it: its variables, and the glue that instrumented code will
// call.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <optional>
#include <set>

namespace flowkeel::pass {

enum class Nature : uint8_t { kState, kSoft, kPlain };

struct Variable {
  enum class Place : uint8_t { kMember, kGlobal, kField };  // a field is of some other struct

  std::string name;
  std::string type;
  std::string file;
  unsigned line = 0;
  uint64_t size = 0;
  Nature nature = Nature::kPlain;
  Place place = Place::kMember;
  unsigned slot = 0;
  bool plain_data = false;
  bool custom = false;
  std::string symbol;
};

inline std::string quoted(const Variable& variable) { return "'" + variable.name + "'"; }

struct Place {
  std::string file;
  unsigned line = 0;

  auto operator<=>(const Place&) const = default;
};

class Program {
 public:
  // Nothing if the module did not come through flowkeel-c++.
  static std::optional<Program> read(llvm::Module& module);

  // The field whose address this is, if it is one of the plugin's labels.
  const Variable* label(const llvm::Value* value) const;
  const Variable* global(const llvm::Value* value) const;
  llvm::GlobalVariable* global(const Variable& variable) const {
    return module->getNamedGlobal(variable.symbol);
  }
  // Of a function's static that is constructed when the function first runs.
  llvm::GlobalVariable* guard(const Variable& variable) const;
  bool is_users(const llvm::Function& function) const;

  // These look through what has been inlined for the user's own line.
  Place place(const llvm::Instruction& at) const;
  void error(const llvm::Instruction& at, const llvm::Twine& message) { say(at, message, true); }
  void warn(const llvm::Instruction& at, const llvm::Twine& message) { say(at, message, false); }
  void error(const Variable& variable, const llvm::Twine& message);
  bool failed() const { return failed_; }

  llvm::Module* module = nullptr;
  std::vector<Variable> variables;
  llvm::StringSet<> elements;
  llvm::StringMap<llvm::Function*> hooks;
  llvm::StringMap<std::vector<llvm::Function*>> replacements;
  bool audit = false;
  std::string report_path;

 private:
  void read_glue();
  const llvm::DILocation* users_location(const llvm::Instruction& at) const;
  void say(const llvm::Instruction& at, const llvm::Twine& message, bool error);

  llvm::StringSet<> files_;
  llvm::StringMap<size_t> globals_;
  std::set<std::pair<Place, std::string>> said_;
  bool failed_ = false;
};

// What an annotation says, if `value` is a call of llvm.ptr.annotation.
std::optional<llvm::StringRef> annotation(const llvm::Value* value);

// Calls `visit` once for each function and global that `start` refers to, directly or through others. It may
// change a function, and returns whether to look inside.
void walk_references(llvm::ArrayRef<llvm::Constant*> start,
                     llvm::function_ref<bool(llvm::GlobalValue&)> visit);

}  // namespace flowkeel::pass
