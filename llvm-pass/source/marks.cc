#include "llvm-pass/source/marks.hh"

#include <clang/AST/Attr.h>
#include <clang/Basic/SourceManager.h>
#include <llvm/ADT/SmallPtrSet.h>

namespace flowkeel::source {

using namespace clang;

namespace {

unsigned refusals = 0;

bool has_mark(const Decl& declaration, StringRef mark) {
  return llvm::any_of(declaration.specific_attrs<AnnotateAttr>(),
                      [&](const AnnotateAttr* attribute) { return attribute->getAnnotation() == mark; });
}

bool holds_state(QualType type, llvm::SmallPtrSetImpl<const Decl*>& seen) {
  const CXXRecordDecl* record = type->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
  if (record == nullptr || !record->hasDefinition() || !seen.insert(record).second) return false;
  type = record->getASTContext().getRecordType(record);
  if (is_vector(type)) return holds_state(template_argument(type, 0), seen);
  if (class_name(type) == "HashTable") return holds_state(template_argument(type, 1), seen);
  auto in_base = [&](const CXXBaseSpecifier& base) { return holds_state(base.getType(), seen); };
  auto in_field = [&](const FieldDecl* field) {
    return has_mark(*field, "flowkeel.state") || holds_state(field->getType(), seen);
  };
  return llvm::any_of(record->bases(), in_base) || llvm::any_of(record->fields(), in_field);
}

Nature marked_nature(const ValueDecl& declaration) {
  if (has_mark(declaration, "flowkeel.soft")) return Nature::kSoft;
  bool state = has_mark(declaration, "flowkeel.state") || source::holds_state(declaration.getType());
  return state ? Nature::kState : Nature::kPlain;
}

}  // namespace

bool holds_state(QualType type) {
  llvm::SmallPtrSet<const Decl*, 8> seen;
  return holds_state(type, seen);
}

bool is_marked(const Decl& declaration) {
  return has_mark(declaration, "flowkeel.state") || has_mark(declaration, "flowkeel.soft");
}

Nature nature_of(const FieldDecl& field) {
  Nature nature = marked_nature(field);
  const auto* parent = cast<CXXRecordDecl>(field.getParent());
  bool expected = is_element(*parent) || holds_state(field.getASTContext().getRecordType(parent));
  return nature == Nature::kPlain && !expected ? Nature::kInherited : nature;
}

Nature nature_of(const VarDecl& variable) { return marked_nature(*variable.getMostRecentDecl()); }

bool is_users(const Decl& declaration) {
  SourceLocation place = declaration.getLocation();
  return place.isValid() && !declaration.getASTContext().getSourceManager().isInSystemHeader(place);
}

bool is_element(const CXXRecordDecl& record) {
  if (record.getQualifiedNameAsString() == "Element") return true;
  return record.hasDefinition() && llvm::any_of(record.bases(), [](const CXXBaseSpecifier& base) {
           const CXXRecordDecl* parent = base.getType()->getAsCXXRecordDecl();
           return parent != nullptr && is_element(*parent);
         });
}

std::string class_name(QualType type) {
  const CXXRecordDecl* record = type->getAsCXXRecordDecl();
  if (record == nullptr) return {};
  const TypedefNameDecl* alias = record->getTypedefNameForAnonDecl();
  return alias != nullptr ? alias->getQualifiedNameAsString() : record->getQualifiedNameAsString();
}

bool is_lock(QualType type) {
  return llvm::is_contained<std::string>({"Spinlock", "SimpleSpinlock", "std::mutex", "std::recursive_mutex",
                                          "pthread_mutex_t", "flowkeel::SeqLock"},
                                         class_name(QualType(type->getBaseElementTypeUnsafe(), 0)));
}

bool is_vector(QualType type) { return class_name(type) == "Vector" || class_name(type) == "std::vector"; }

QualType template_argument(QualType type, unsigned number) {
  return cast<ClassTemplateSpecializationDecl>(type->getAsCXXRecordDecl())
      ->getTemplateArgs()[number]
      .getAsType();
}

void refuse(const ASTContext& context, SourceLocation place, const llvm::Twine& message) {
  DiagnosticsEngine& engine = context.getDiagnostics();
  engine.Report(place, engine.getCustomDiagID(DiagnosticsEngine::Error, "%0")) << message.str();
  refusals++;
}

bool is_broken(const ASTContext& context) { return context.getDiagnostics().getNumErrors() > refusals; }

}  // namespace flowkeel::source
