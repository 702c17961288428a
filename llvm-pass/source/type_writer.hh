// Writes the code that describes a type to the runtime, or says why the type cannot be state.
#pragma once

#include "llvm-pass/source/marks.hh"

#include <map>

namespace flowkeel::source {

struct Described {
  std::string object;  // an annotated::Type
  std::string problem;
  bool plain = true;     // all of it lies in its own memory
  bool portable = true;  // which is the same on every host
  bool custom = false;   // some of it is saved by the user, and may hold pointers

  void include(const Described& part);
};

class TypeWriter {
 public:
  explicit TypeWriter(clang::ASTContext& context) : context_(context) {}

  const Described& describe(clang::QualType type);
  // A name that works anywhere, even for a private or a local class.
  std::string name(clang::QualType type);
  const std::string& code() const { return code_; }

 private:
  Described work_out(clang::QualType type);
  Described record(clang::QualType type, const clang::CXXRecordDecl& record);
  Described fields(clang::QualType type, const clang::CXXRecordDecl& record);
  Described container(clang::QualType type, llvm::StringRef kind, unsigned arguments);
  Described text(clang::QualType type, llvm::StringRef how, llvm::StringRef schema);
  std::string raw(const llvm::Twine& schema, uint64_t size);
  std::string define(const llvm::Twine& construction);
  uint64_t size_of(clang::QualType type) const { return context_.getTypeSizeInChars(type).getQuantity(); }

  clang::ASTContext& context_;
  std::map<const clang::Type*, Described> described_;
  static inline unsigned names_ = 0;  // all writers share the global scope
  std::string code_;
};

}  // namespace flowkeel::source
