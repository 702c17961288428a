#include "llvm-pass/source/type_writer.hh"

#include <clang/AST/RecordLayout.h>
#include <llvm/Support/FormatVariadic.h>

namespace flowkeel::source {

using namespace clang;
using llvm::formatv;

namespace {

constexpr const char* kSaveAndLoad =
    "put it in a struct that has 'String flowkeel_save() const' and 'void flowkeel_load(const String&)'";

Described problem(const llvm::Twine& text) { return {"", text.str()}; }

bool has_member(const CXXRecordDecl& record, StringRef name) {
  return !record.lookup(&record.getASTContext().Idents.get(name)).empty();
}

}  // namespace

void Described::include(const Described& part) {
  if (problem.empty()) problem = part.problem;
  plain = plain && part.plain;
  portable = portable && part.portable;
  custom = custom || part.custom;
}

std::string TypeWriter::name(QualType type) {
  std::string alias = "flowkeel_type_" + std::to_string(names_++);
  TranslationUnitDecl* unit = context_.getTranslationUnitDecl();
  unit->addDecl(TypedefDecl::Create(context_, unit, {}, {}, &context_.Idents.get(alias),
                                    context_.getTrivialTypeSourceInfo(type)));
  return "::" + alias;
}

// Never destroyed: a host may delete its elements after static destructors have run.
std::string TypeWriter::define(const llvm::Twine& construction) {
  std::string object = "type_" + std::to_string(names_++);
  code_ += formatv("static const Type& {0} = *new {1};\n", object, construction.str());
  return object;
}

std::string TypeWriter::raw(const llvm::Twine& schema, uint64_t size) {
  return define(formatv("RawType(\"{0}\", {1})", schema.str(), size));
}

const Described& TypeWriter::describe(QualType type) {
  Qualifiers ignored;
  type = context_.getUnqualifiedArrayType(type.getCanonicalType().getAtomicUnqualifiedType(), ignored);
  auto [entry, fresh] = described_.try_emplace(type.getCanonicalType().getTypePtr());
  if (fresh) {
    entry->second = problem("a type that contains itself; " + Twine(kSaveAndLoad));
    entry->second = work_out(type);
  }
  return entry->second;
}

Described TypeWriter::work_out(QualType type) {
  if (type->isIntegralOrEnumerationType())
    return {raw(type->isSignedIntegerOrEnumerationType() && !type->isCharType() ? "signed" : "unsigned",
                size_of(type))};
  if (type->isRealFloatingType() && size_of(type) <= sizeof(double)) return {raw("real", size_of(type))};
  if (type->isVectorType()) return {raw("lanes", size_of(type))};
  if (const ConstantArrayType* array = context_.getAsConstantArrayType(type);
      array && array->getSize() != 0) {
    Described result = describe(array->getElementType());
    result.object = define(formatv("ArrayType({0}, {1})", result.object, array->getSize().getZExtValue()));
    return result;
  }
  if (const CXXRecordDecl* declaration = type->getAsCXXRecordDecl()) return record(type, *declaration);
  if (type->isAnyPointerType() || type->isReferenceType() || type->isMemberPointerType())
    return problem("a pointer, which means nothing on another server; keep an index or a key, or " +
                   Twine(kSaveAndLoad));
  return problem(formatv("a '{0}', which has no fixed form; {1}", type.getAsString(), kSaveAndLoad));
}

Described TypeWriter::text(QualType type, StringRef how, StringRef schema) {
  return {define(formatv("TextType<{0}, {1}>(\"{2}\")", name(type), how, schema)), "", false, false};
}

Described TypeWriter::container(QualType type, StringRef kind, unsigned arguments) {
  Described result{"", "", false, false};
  std::vector<std::string> parts;
  for (unsigned i = 0; i < arguments; i++) {
    const Described& part = describe(template_argument(type, i));
    result.include(part);
    parts.push_back(part.object);
  }
  QualType first = template_argument(type, 0);
  if (const CXXRecordDecl* made = first->getAsCXXRecordDecl(); made && !made->hasDefaultConstructor())
    result.include(
        problem(formatv("a container of '{0}', which a copy must make before it loads it; give that a "
                        "default constructor",
                        class_name(first))));
  result.object = define(formatv("{0}<{1}>({2})", kind, name(type), llvm::join(parts, ", ")));
  return result;
}

Described TypeWriter::record(QualType type, const CXXRecordDecl& record) {
  std::string name = class_name(type);
  if (has_member(record, "flowkeel_save") || has_member(record, "flowkeel_load")) {
    if (!has_member(record, "flowkeel_save") || !has_member(record, "flowkeel_load"))
      return problem(formatv("a '{0}', which needs both flowkeel_save() and flowkeel_load()", name));
    Described result = text(type, "AsSaved", "saved " + record.getName().str());
    result.custom = true;
    return result;
  }
  if (name == "String" || (name == "std::basic_string" && template_argument(type, 0)->isCharType()))
    return text(type, "AsItIs", "String");
  if (name == "Timestamp") return {define("TimestampType()"), "", true, false};
  if (is_vector(type))
    return template_argument(type, 0)->isBooleanType() ? text(type, "AsFlags", "flags")
                                                       : container(type, "VectorType", 1);
  if (name == "HashTable" && !template_argument(type, 1)->isVoidType())
    return container(type, "TableType", 2);
  if (name == "HashTable" || name == "HashMap" || name == "HashContainer")
    return problem("a table that cannot be logged by key; use HashTable<Key, Value>");
  if (name == "Timer" || name == "Task")
    return problem("a timer or a task; make it an unmarked member of the element, and its schedule is kept");
  if (is_lock(type)) return problem("a lock; leave it unmarked, and the order of its holders is logged");

  Described result = fields(type, record);
  if (!is_users(record) && !result.problem.empty() && name != "std::array" && name != "std::pair" &&
      name != "Pair")
    return problem(formatv("a '{0}', which holds pointers; use String, Vector or HashTable, or {1}", name,
                           kSaveAndLoad));
  if (record.isUnion() && !result.portable)
    result.include(problem("a union of more than numbers; make it a struct, or " + Twine(kSaveAndLoad)));
  // The hosts' classes have the same memory, but not the same fields.
  bool hosts = !is_users(record) && !isa<ClassTemplateSpecializationDecl>(record);
  if (record.isUnion() || (hosts && result.portable))
    result.object = raw(hosts ? name : "union", size_of(type));
  return result;
}

Described TypeWriter::fields(QualType type, const CXXRecordDecl& record) {
  if (record.getNumVBases() != 0) return problem("a class with a virtual base; " + Twine(kSaveAndLoad));
  const ASTRecordLayout& layout = context_.getASTRecordLayout(&record);
  Described result;
  result.portable = !record.isPolymorphic();
  std::string list;
  auto add = [&](StringRef name, uint64_t offset, const Described& part) {
    list += formatv("{{\"{0}\", {1}, &{2}}, ", is_users(record) ? name : "", offset, part.object);
    result.include(part);
  };
  for (const CXXBaseSpecifier& base : record.bases()) {
    const CXXRecordDecl* parent = base.getType()->getAsCXXRecordDecl();
    if (!parent->isEmpty())
      add(parent->getName(), layout.getBaseClassOffset(parent).getQuantity(), describe(base.getType()));
  }
  for (const FieldDecl* field : record.fields()) {
    Nature nature = nature_of(*field);
    if (nature == Nature::kSoft || nature == Nature::kPlain || is_lock(field->getType())) continue;
    if (field->isUnnamedBitfield() || field->isZeroSize(context_)) continue;
    uint64_t bit = layout.getFieldOffset(field->getFieldIndex());
    if (field->isBitField()) {
      unsigned width = field->getBitWidthValue(context_);
      add(field->getName(), bit / 8,
          {raw(formatv("bits {0} {1}", bit % 8, width), (bit % 8 + width + 7) / 8)});
      continue;
    }
    Described part = describe(field->getType());
    if (!part.problem.empty() && is_users(record))
      part.problem = formatv("a struct whose field '{0}' is {1}", field->getName(), part.problem);
    add(field->getName(), bit / 8, part);
  }
  result.object = define(formatv("RecordType({0}, {{{1}})", size_of(type), list));
  return result;
}

}  // namespace flowkeel::source
