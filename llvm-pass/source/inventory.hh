// The user's classes and variables. Each variable has a number, by which the pass knows it.
#pragma once

#include "llvm-pass/source/marks.hh"

namespace flowkeel::source {

class Inventory {
 public:
  struct Item {
    const clang::ValueDecl* declaration;  // of a field, or of a variable with static storage
    Nature nature;
  };

  // Labels the class's fields with their numbers. It must come before any code that uses them is generated.
  void add_class(clang::CXXRecordDecl& record);
  // Finds the globals and statics, and refuses what no label would follow.
  void search(const clang::DeclContext& scope);

  const std::vector<Item>& items() const { return items_; }
  const std::vector<clang::CXXRecordDecl*>& elements() const { return elements_; }

 private:
  void add_variable(const clang::VarDecl& variable);
  void check_element(const clang::CXXRecordDecl& record) const;
  void check_code(const clang::ASTContext& context, const clang::Stmt* statement) const;

  std::vector<Item> items_;
  std::vector<clang::CXXRecordDecl*> elements_;
};

// Whether a local static is made when its function first runs.
bool has_guard(const clang::VarDecl& variable);

}  // namespace flowkeel::source
