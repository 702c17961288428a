#include "llvm-pass/source/package_writer.hh"

#include <clang/AST/Attr.h>
#include <clang/AST/Mangle.h>
#include <clang/AST/RecordLayout.h>
#include <clang/Basic/SourceManager.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/FormatVariadic.h>

namespace flowkeel::source {

using namespace clang;
using llvm::formatv;

namespace {

// As in glue/instance.hh.
constexpr unsigned kMostGlobals = 256;

// Each packet function, and the template in glue/element.hh that stands in front of it.
constexpr std::pair<const char*, const char*> kPacketFunctions[] = {
    {"push", "WithPush"},
    {"pull", "WithPull"},
    {"simple_action", "WithSimpleAction"},
    {"push_batch", "WithPushBatch"},
    {"pull_batch", "WithPullBatch"},
    {"simple_action_batch", "WithSimpleActionBatch"},
};

// With no template arguments, which the hosts spell differently.
std::string plain_name(const NamedDecl& declaration) {
  std::string name = declaration.getDeclName().isEmpty() ? "(anonymous)" : declaration.getNameAsString();
  const auto* scope = dyn_cast<NamedDecl>(declaration.getDeclContext());
  return scope == nullptr || scope->getDeclName().isEmpty() ? name : plain_name(*scope) + "::" + name;
}

// Lets a subclass override anything, and notes what the class overrides.
void open_up(CXXRecordDecl& record, llvm::StringSet<>& overridden) {
  record.dropAttr<FinalAttr>();
  for (CXXMethodDecl* method : record.methods()) {
    if (method->size_overridden_methods() == 0) continue;
    method->dropAttr<FinalAttr>();
    overridden.insert(method->getNameAsString());
  }
  for (const CXXBaseSpecifier& base : record.bases())
    open_up(*base.getType()->getAsCXXRecordDecl(), overridden);
}

}  // namespace

PackageWriter::PackageWriter(ASTContext& context, const Inventory& inventory)
    : context_(context), inventory_(inventory), types_(context) {
  for (const Inventory::Item& item : inventory.items())
    variables_.push_back(describe(item, kept_.emplace_back()));
}

llvm::json::Object PackageWriter::describe(const Inventory::Item& item, Kept& kept) {
  const ValueDecl& declaration = *item.declaration;
  const auto* field = dyn_cast<FieldDecl>(&declaration);
  bool member = field != nullptr && is_element(*cast<CXXRecordDecl>(field->getParent()));
  PresumedLoc place = context_.getSourceManager().getPresumedLoc(declaration.getLocation());
  QualType type = declaration.getType();
  kept.name = plain_name(declaration);
  llvm::json::Object result{{"name", kept.name},
                            {"file", llvm::json::fixUTF8(place.getFilename())},
                            {"line", place.getLine()},
                            {"type", type.getAsString(context_.getPrintingPolicy())},
                            {"size", context_.getTypeSizeInChars(type).getQuantity()},
                            {"nature", item.nature == Nature::kState  ? "state"
                                       : item.nature == Nature::kSoft ? "soft"
                                                                      : "plain"},
                            {"place", member             ? "member"
                                      : field != nullptr ? "field"
                                                         : "global"}};
  if (field == nullptr) result["symbol"] = ASTNameGenerator(context_).getName(&declaration);
  if (item.nature == Nature::kPlain) return result;

  // Only what the runtime will use is written out.
  TypeWriter scratch(context_);
  bool registered = item.nature == Nature::kState && (member || field == nullptr);
  const Described& described = (registered ? types_ : scratch).describe(type);
  result["plain_data"] = described.plain && described.problem.empty();
  result["custom"] = described.custom;
  if (!registered) return result;

  std::string problem = described.problem;
  if (type.isConstQualified()) problem = "const; remove the mark, since every copy has the same value";
  if (!member && globals_ == kMostGlobals) problem = "one global too many; gather some in a struct";
  if (!problem.empty())
    refuse(context_, declaration.getLocation(),
           "'" + declaration.getName() + "' cannot be state: it is " + problem);
  kept.type = described.object;
  kept.slot = member ? members_++ : globals_++;
  result["slot"] = kept.slot;
  return result;
}

std::string PackageWriter::list_members(const CXXRecordDecl& element) const {
  std::string code;
  for (size_t i = 0; i < kept_.size(); i++) {
    const auto* field = dyn_cast<FieldDecl>(inventory_.items()[i].declaration);
    if (field == nullptr || kept_[i].type.empty()) continue;
    const auto* parent = cast<CXXRecordDecl>(field->getParent());
    if (parent != &element && !element.isDerivedFrom(parent)) continue;
    code += formatv("  runtime.member({0}, \"{1}\", {2}, {3});\n", kept_[i].slot, kept_[i].name,
                    context_.getFieldOffset(field) / 8, kept_[i].type);
  }
  return code;
}

std::string PackageWriter::list_globals(const std::string& factory) {
  std::string code;
  for (size_t i = 0; i < kept_.size(); i++) {
    const auto* variable = dyn_cast<VarDecl>(inventory_.items()[i].declaration);
    if (variable == nullptr || inventory_.items()[i].nature == Nature::kPlain) continue;
    std::string address = formatv("flowkeel_global({0}, {1})", i, factory);
    if (kept_[i].type.empty()) {
      code += formatv("  runtime.uses({0});\n", address);
      continue;
    }
    if (has_guard(*variable))
      address =
          formatv("constructed<{0}>({1}, flowkeel_guard({2}))", types_.name(variable->getType()), address, i);
    code += formatv("  runtime.global({0}, \"{1}\", {2}, {3});\n", kept_[i].slot, kept_[i].name, address,
                    kept_[i].type);
  }
  return code;
}

std::string PackageWriter::list_alarms(QualType type, uint64_t offset) const {
  std::string code;
  if (const ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
    QualType item = array->getElementType();
    if (list_alarms(item, 0).empty()) return code;
    for (uint64_t i = 0; i < array->getSize().getZExtValue(); i++)
      code += list_alarms(item, offset + i * context_.getTypeSizeInChars(item).getQuantity());
    return code;
  }
  std::string name = class_name(type);
  if (name == "Timer" || name == "Task")
    return formatv("  runtime.{0}({1});\n", StringRef(name).lower(), offset);
  const CXXRecordDecl* record = type->getAsCXXRecordDecl();
  if (record == nullptr || !(is_users(*record) || name == "std::array")) return code;
  for (const CXXBaseSpecifier& base : record->bases()) {
    const CXXRecordDecl* parent = base.getType()->getAsCXXRecordDecl();
    if (base.isVirtual()) continue;
    code +=
        list_alarms(base.getType(),
                    offset + context_.getASTRecordLayout(record).getBaseClassOffset(parent).getQuantity());
  }
  for (const FieldDecl* field : record->fields())
    code += list_alarms(field->getType(), offset + context_.getFieldOffset(field) / 8);
  return code;
}

void PackageWriter::export_element(CXXRecordDecl& element) {
  unsigned number = exported_++;
  QualType type = context_.getRecordType(&element);
  std::string stack = formatv("Protected<{0}, describe_{1}>", types_.name(type), number);
  llvm::StringSet<> overridden;
  open_up(element, overridden);
  unsigned functions = 0;
  for (auto [function, wrapper] : kPacketFunctions) {
    if (!overridden.contains(function)) continue;
    stack = formatv("{0}<{1}>", wrapper, stack);
    functions++;
  }
  if (functions == 1 && overridden.contains("simple_action"))
    stack = formatv("WithBatchedAction<{0}>", stack);

  std::string factory = formatv("make_{0}", number);
  classes_ += formatv(
      "static void describe_{0}(Runtime& runtime);\n"
      "struct Element{0} final : {1} {{};\n"
      "static Element* {2}() {{ return new Element{0}; }\n"
      "static void describe_{0}([[maybe_unused]] Runtime& runtime) {{\n{3}{4}{5}}\n",
      number, stack, factory, list_members(element), list_globals(factory), list_alarms(type, 0));
  exports_ += formatv("  flowkeel::glue::export_class<flowkeel::generated::Element{0}>();\n", number);
}

std::string PackageWriter::finish(llvm::json::Object description) {
  llvm::json::Array elements;
  for (const CXXRecordDecl* element : inventory_.elements()) elements.push_back(element->getNameAsString());
  description["elements"] = std::move(elements);
  description["variables"] = std::move(variables_);
  return formatv(
      "namespace flowkeel::generated {{\nusing namespace annotated;\nusing namespace glue;\nusing "
      "annotated::Type;\n{0}{1}}\n"
      "extern \"C\" int init_module() {{\n  flowkeel::glue::provide(FLOWKEEL_PACKAGE);\n{2}  return 0;\n}\n"
      "extern \"C\" void cleanup_module() {{ flowkeel::glue::withdraw(FLOWKEEL_PACKAGE); }\n"
      "extern \"C\" const char flowkeel_description[] = R\"flowkeel({3})flowkeel\";\n",
      types_.code(), classes_, exports_, llvm::json::Value(std::move(description)));
}

}  // namespace flowkeel::source
