// Writes what turns the user's classes into a package: for each a subclass and a list of its state, the entry
// points that a host calls, and the description that the pass reads.
#pragma once

#include "llvm-pass/source/inventory.hh"
#include "llvm-pass/source/type_writer.hh"

#include <llvm/Support/JSON.h>

namespace flowkeel::source {

class PackageWriter {
 public:
  PackageWriter(clang::ASTContext& context, const Inventory& inventory);

  void export_element(clang::CXXRecordDecl& element);
  // `description` has what only the plugin knows.
  std::string finish(llvm::json::Object description);

 private:
  struct Kept {
    unsigned slot = 0;  // among the members, or among the globals
    std::string name;
    std::string type;
  };

  llvm::json::Object describe(const Inventory::Item& item, Kept& kept);
  std::string list_members(const clang::CXXRecordDecl& element) const;
  std::string list_globals(const std::string& factory);
  std::string list_alarms(clang::QualType type, uint64_t offset) const;

  clang::ASTContext& context_;
  const Inventory& inventory_;
  TypeWriter types_;
  std::vector<Kept> kept_;  // for each item
  unsigned members_ = 0;
  unsigned globals_ = 0;
  llvm::json::Array variables_;
  std::string classes_;
  std::string exports_;
  unsigned exported_ = 0;
};

}  // namespace flowkeel::source
