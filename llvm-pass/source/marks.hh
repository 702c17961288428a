// What the user's marks, and Click's classes, make of a declaration.
#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclTemplate.h>

namespace flowkeel::source {

enum class Nature : uint8_t {
  kState,
  kSoft,
  kPlain,      // unmarked, where a mark was to be expected
  kInherited,  // a field of a struct with no marks: it is whatever holds the struct
};

Nature nature_of(const clang::FieldDecl& field);
Nature nature_of(const clang::VarDecl& variable);
bool is_marked(const clang::Decl& declaration);
// Whether FLOWKEEL_STATE is somewhere inside.
bool holds_state(clang::QualType type);

// Not from a host's, Flowkeel's or the system's headers.
bool is_users(const clang::Decl& declaration);
bool is_element(const clang::CXXRecordDecl& record);

// Of the class, with no template arguments; empty for any other type.
std::string class_name(clang::QualType type);
bool is_lock(clang::QualType type);
bool is_vector(clang::QualType type);
clang::QualType template_argument(clang::QualType type, unsigned number);

void refuse(const clang::ASTContext& context, clang::SourceLocation place, const llvm::Twine& message);
// Whether there has been an error other than those, after which the syntax tree cannot be trusted.
bool is_broken(const clang::ASTContext& context);

}  // namespace flowkeel::source
