#include "llvm-pass/source/inventory.hh"

#include <clang/AST/Attr.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/RecordLayout.h>
#include <llvm/ADT/SmallPtrSet.h>

namespace flowkeel::source {

using namespace clang;

namespace {

// "Timer" or "Task" if the type has one that lies where the runtime would not find it. It finds those that
// are `fixed` in an element's own memory.
std::string stray_alarm(QualType type, bool fixed, llvm::SmallPtrSetImpl<const Decl*>& path) {
  const CXXRecordDecl* record = type->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
  if (record == nullptr) return {};
  std::string name = record->getQualifiedNameAsString();
  if (name == "Timer" || name == "Task") return fixed ? "" : name;
  if (!path.insert(record).second) return {};
  std::string found;
  auto look = [&](QualType part, bool still_fixed) {
    if (found.empty()) found = stray_alarm(part, still_fixed, path);
  };
  if (is_users(*record) && record->hasDefinition()) {
    for (const CXXBaseSpecifier& base : record->bases()) look(base.getType(), fixed);
    for (const FieldDecl* field : record->fields()) look(field->getType(), fixed);
  } else if (const auto* instance = dyn_cast<ClassTemplateSpecializationDecl>(record);
             instance && !is_element(*record)) {
    for (const TemplateArgument& argument : instance->getTemplateArgs().asArray()) {
      if (argument.getKind() == TemplateArgument::Type)
        look(argument.getAsType(), fixed && name == "std::array");
    }
  }
  path.erase(record);
  return found;
}

// Refuses a timer, a task or an element that lives anywhere but where the runtime can find it.
void check_place(const ASTContext& context, SourceLocation place, QualType type, bool member) {
  const CXXRecordDecl* record = type->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
  llvm::SmallPtrSet<const Decl*, 8> path;
  if (record != nullptr && is_users(*record) && is_element(*record)) {
    refuse(context, place, "this element would not be protected; only the graph may make one");
  } else if (std::string alarm = stray_alarm(type, member, path); !alarm.empty()) {
    refuse(context, place,
           "this " + alarm + " would not exist on another server; make it a member of the element");
  }
}

void check_unlabelled_use(const ASTContext& context, SourceLocation place, const Decl* declaration) {
  const auto* field = dyn_cast_or_null<FieldDecl>(declaration);
  if (field == nullptr || !is_element(*cast<CXXRecordDecl>(field->getParent()))) return;
  if (nature_of(*field) == Nature::kPlain) return;
  refuse(context, place,
         "an access to '" + field->getName() +
             "' by a pointer to member or an offset cannot be followed; name it, or "
             "choose among the items of an array");
}

bool is_default_constructed(const VarDecl& variable) {
  const Expr* initializer = variable.getInit();
  const auto* call =
      initializer != nullptr ? dyn_cast<CXXConstructExpr>(initializer->IgnoreImplicit()) : nullptr;
  return call != nullptr && call->getConstructor()->isDefaultConstructor() &&
         !variable.getType()->isArrayType();
}

}  // namespace

bool has_guard(const VarDecl& variable) {
  if (!variable.isStaticLocal()) return false;
  ASTContext& context = variable.getASTContext();
  return variable.needsDestruction(context) != QualType::DK_none ||
         (variable.hasInit() && !variable.hasConstantInitialization() &&
          !variable.getInit()->isConstantInitializer(context, false));
}

void Inventory::check_element(const CXXRecordDecl& record) const {
  const ASTContext& context = record.getASTContext();
  for (const CXXBaseSpecifier& base : record.bases()) {
    const CXXRecordDecl* parent = base.getType()->getAsCXXRecordDecl();
    if (!is_element(*parent)) {
      if (holds_state(base.getType()))
        refuse(context, base.getBeginLoc(),
               "state in a base that is not an element cannot be followed; make '" + parent->getName() +
                   "' a member");
    } else if (base.isVirtual() || !context.getASTRecordLayout(&record).getBaseClassOffset(parent).isZero()) {
      refuse(context, base.getBeginLoc(), "an element's first base must be its Element, and not virtual");
    }
  }
}

void Inventory::add_class(CXXRecordDecl& record) {
  if (record.isDependentType() || record.isInvalidDecl() || record.isLambda() || !is_users(record)) return;
  ASTContext& context = record.getASTContext();
  bool element = is_element(record);
  if (element) {
    elements_.push_back(&record);
    check_element(record);
  }
  for (FieldDecl* field : record.fields()) {
    check_place(context, field->getLocation(), field->getType(), true);
    Nature nature = nature_of(*field);
    bool labelled = !field->isBitField() && !field->getType()->isReferenceType();
    if (field->isBitField() && (nature == Nature::kSoft || (nature == Nature::kState && element))) {
      refuse(context, field->getLocation(),
             "an access to the bit-field '" + field->getName() +
                 "' cannot be followed; put it in a struct and mark that");
    } else if (nature != Nature::kInherited && (labelled || (element && nature == Nature::kState))) {
      field->addAttr(
          AnnotateAttr::CreateImplicit(context, "flowkeel." + std::to_string(items_.size()), nullptr, 0));
      items_.push_back({field, nature});
    }
  }
}

void Inventory::add_variable(const VarDecl& variable) {
  const ASTContext& context = variable.getASTContext();
  auto refuse_it = [&](const char* why) {
    refuse(context, variable.getLocation(), "'" + variable.getName() + "' " + why);
  };
  if (!isa<ParmVarDecl>(variable)) check_place(context, variable.getLocation(), variable.getType(), false);
  check_code(context, variable.isLocalVarDecl() ? nullptr : variable.getInit());
  if (!variable.hasGlobalStorage()) {
    if (is_marked(variable)) refuse_it("lasts only for the call; make it a member or a static");
    return;
  }
  Nature nature = nature_of(variable);
  if (variable.getDefinition() == nullptr && nature != Nature::kPlain)
    return refuse_it("is not defined in this package; define it in one of the files given to flowkeel-c++");
  if (variable.getDefinition() != &variable ||
      (variable.getType().isConstQualified() && !is_marked(variable)))
    return;
  if (nature == Nature::kState && variable.getTLSKind() != VarDecl::TLS_None)
    return refuse_it(
        "is thread-local, and another server has other threads; use an array, and the thread's number");
  if (nature == Nature::kState && has_guard(variable) && !is_default_constructed(variable))
    return refuse_it(
        "gets its first value when its function first runs, which on a copy would undo what has been "
        "restored; give it a constant one, or move it out of the function");
  items_.push_back({&variable, nature});
}

void Inventory::check_code(const ASTContext& context, const Stmt* statement) const {
  if (statement == nullptr) return;
  if (const auto* name = dyn_cast<DeclRefExpr>(statement)) {
    // An ordinary access to a field is a MemberExpr, so this one is having its address taken, or is not
    // evaluated.
    if (name->isNonOdrUse() != NOUR_Unevaluated)
      check_unlabelled_use(context, name->getLocation(), name->getDecl());
    for (const TemplateArgumentLoc& argument : name->template_arguments()) {
      if (argument.getArgument().getKind() == TemplateArgument::Expression)
        check_code(context, argument.getSourceExpression());
    }
  } else if (const auto* member = dyn_cast<MemberExpr>(statement)) {
    for (const TemplateArgumentLoc& argument : member->template_arguments()) {
      if (argument.getArgument().getKind() == TemplateArgument::Expression)
        check_code(context, argument.getSourceExpression());
    }
  } else if (const auto* offset = dyn_cast<OffsetOfExpr>(statement)) {
    if (const OffsetOfNode& first = offset->getComponent(0); first.getKind() == OffsetOfNode::Field)
      check_unlabelled_use(context, offset->getBeginLoc(), first.getField());
  } else if (const auto* made = dyn_cast<CXXNewExpr>(statement)) {
    check_place(context, made->getBeginLoc(), made->getAllocatedType(), false);
  }
  for (const Stmt* child : statement->children()) check_code(context, child);
}

void Inventory::search(const DeclContext& scope) {
  for (const Decl* declaration : scope.decls()) {
    if (!is_users(*declaration) || declaration->isInvalidDecl()) continue;
    const ASTContext& context = declaration->getASTContext();
    if (const auto* pattern = dyn_cast<TemplateDecl>(declaration); pattern && pattern->getTemplatedDecl())
      declaration = pattern->getTemplatedDecl();
    if (const auto* variable = dyn_cast<VarDecl>(declaration)) {
      if (!variable->isTemplated()) {
        add_variable(*variable);
      } else if (is_marked(*variable)) {
        refuse(
            context, variable->getLocation(),
            "'" + variable->getName() + "' is a variable of a template; make it a member, or a plain global");
      }
    } else if (const auto* field = dyn_cast<FieldDecl>(declaration)) {
      check_code(context, field->getInClassInitializer());
    } else if (is_marked(*declaration)) {
      refuse(context, declaration->getLocation(), "only a member, a global or a static can be marked");
    }
    if (const auto* function = dyn_cast<FunctionDecl>(declaration);
        function && function->doesThisDeclarationHaveABody()) {
      if (function->isExternC() && function->getName().endswith("_module"))
        refuse(context, function->getLocation(),
               "flowkeel-c++ writes init_module() and cleanup_module(); use EXPORT_ELEMENT in their place");
      check_code(context, function->getBody());
    }
    if (const auto* inner = dyn_cast<DeclContext>(declaration)) search(*inner);
  }
}

}  // namespace flowkeel::source
