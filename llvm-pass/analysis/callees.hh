// What the pass knows of a function by its name.
#pragma once

#include "llvm-pass/analysis/program.hh"

#include <map>

namespace flowkeel::pass {

struct Callee {
  enum Kind : uint8_t {
    kOwn,        // its body is here, and is followed
    kContainer,  // a method of String, Vector or HashTable
    kHarmless,   // it waits for nothing, keeps no pointer, and depends only on its arguments
    kObserved,   // the same, but its result is a matter of chance
    kScheduling,
    kExposes,  // it hands a pointer to a handler
    kOutward,  // it may run other elements
    kUnknown,
    kRefused,
    kAcquire,
    kAttempt,
    kRelease,
    kReadBegin,  // of a seqlock
    kReadRetry,
  };

  Kind kind = kOutward;
  std::string name;   // with its scope, and no parameters
  std::string scope;  // with its template arguments
  std::string base;
  std::string parameters;  // in parentheses
  bool is_const = false;
  bool is_constructor = false;  // or destructor
  const char* refusal = nullptr;
  llvm::Function* replacement = nullptr;

  bool is_lock() const { return kind >= kAcquire; }
  bool is_string() const;
  bool is_table() const;
  // For a container: whether it gives access to items, or adds or removes some and moves no others.
  bool reaches() const;
  bool reshapes() const;
  // Whether it is sure to change what it may. Others may be given one of the library's own state objects,
  // say.
  bool assigns() const;
  bool may_write(const llvm::CallBase& call, unsigned argument) const;
};

class Callees {
 public:
  explicit Callees(const Program& program) : program_(program) {}

  const Callee& operator[](const llvm::Function& function);
  // A call through a pointer may go anywhere.
  const Callee& operator[](const llvm::CallBase& call);

 private:
  Callee::Kind classify(const llvm::Function& function, Callee& callee) const;

  const Program& program_;
  std::map<std::string, Callee, std::less<>> known_;
};

// The number of `this`, or of the first parameter.
inline unsigned first_argument(const llvm::CallBase& call) { return call.hasStructRetAttr() ? 1 : 0; }

}  // namespace flowkeel::pass
