// The Clang half of the plugin. Types and names are gone by the time a pass runs, so this labels the user's
// fields, and at `#pragma flowkeel finish` adds the code that needs their types.
#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendPluginRegistry.h>
#include <clang/Lex/Preprocessor.h>

#include <set>

#include "llvm-pass/source/package_writer.hh"

namespace flowkeel::source {
namespace {

using namespace clang;

class Reader : public ASTConsumer {
 public:
  Reader(CompilerInstance& compiler, llvm::json::Object options)
      : compiler_(compiler), description_(std::move(options)) {}

  void HandleTagDeclDefinition(TagDecl* tag) override {
    if (auto* record = dyn_cast<CXXRecordDecl>(tag)) inventory_.add_class(*record);
  }
  // FastClick may use an extension of GCC's in this function, which only the host itself calls.
  bool shouldSkipFunctionBody(Decl* declaration) override {
    const auto* method = dyn_cast<CXXMethodDecl>(declaration);
    return method != nullptr && method->getIdentifier() != nullptr &&
           method->getName().startswith("assign") &&
           method->getParent()->getQualifiedNameAsString() == "Element::Port";
  }

  void add_file(StringRef name) { files_.insert(llvm::json::fixUTF8(name)); }
  void add_exports(StringRef names, SourceLocation place) {
    for (StringRef name : llvm::split(names, ' ')) {
      if (!name.empty()) exports_.emplace_back(name, place);
    }
  }

  void finish(SourceLocation place) {
    ASTContext& context = compiler_.getASTContext();
    if (is_broken(context)) return;
    inventory_.search(*context.getTranslationUnitDecl());
    PackageWriter writer(context, inventory_);
    if (exports_.empty())
      refuse(context, {}, "no element is exported; add EXPORT_ELEMENT(Class) after its class");
    std::set<CXXRecordDecl*> done;
    for (const auto& [name, named_at] : exports_) {
      CXXRecordDecl* element = find_element(name, named_at);
      if (element != nullptr && done.insert(element).second) writer.export_element(*element);
    }
    if (compiler_.getDiagnostics().hasErrorOccurred()) return;

    description_["files"] = llvm::json::Array(files_);
    auto code =
        llvm::MemoryBuffer::getMemBufferCopy(writer.finish(std::move(description_)), "<flowkeel-c++>");
    compiler_.getLangOpts().AccessControl = false;
    FileID file = compiler_.getSourceManager().createFileID(std::move(code), SrcMgr::C_System, 0, 0, place);
    compiler_.getPreprocessor().EnterSourceFile(file, nullptr, place);
  }

 private:
  CXXRecordDecl* find_element(const std::string& name, SourceLocation place) const {
    const char* problem = "is not an element class of this package";
    for (CXXRecordDecl* element : inventory_.elements()) {
      if (!StringRef("::" + element->getQualifiedNameAsString()).endswith("::" + name)) continue;
      if (!element->isAbstract() && element->hasDefaultConstructor()) return element;
      problem = element->isAbstract() ? "is abstract; define class_name()" : "has no default constructor";
    }
    refuse(compiler_.getASTContext(), place, "'" + name + "' " + problem);
    return nullptr;
  }

  CompilerInstance& compiler_;
  llvm::json::Object description_;
  Inventory inventory_;
  std::set<std::string> files_;
  std::vector<std::pair<std::string, SourceLocation>> exports_;
};

class Pragma : public PragmaHandler {
 public:
  explicit Pragma(Reader& reader) : PragmaHandler("flowkeel"), reader_(reader) {}

  void HandlePragma(Preprocessor& preprocessor, PragmaIntroducer introducer, Token& token) override {
    std::string text;
    for (preprocessor.LexUnexpandedToken(token); token.isNot(tok::eod);
         preprocessor.LexUnexpandedToken(token))
      text += (token.hasLeadingSpace() ? " " : "") + preprocessor.getSpelling(token);
    auto [verb, rest] = StringRef(text).trim().split(' ');
    if (verb == "export")
      reader_.add_exports(rest, preprocessor.getSourceManager().getExpansionLoc(introducer.Loc));
    if (verb == "finish") reader_.finish(introducer.Loc);
  }

 private:
  Reader& reader_;
};

class Files : public PPCallbacks {
 public:
  Files(Reader& reader, SourceManager& sources) : reader_(reader), sources_(sources) {}

  void FileChanged(SourceLocation place, FileChangeReason, SrcMgr::CharacteristicKind kind, FileID) override {
    if (kind == SrcMgr::C_User) reader_.add_file(sources_.getPresumedLoc(place).getFilename());
  }

 private:
  Reader& reader_;
  SourceManager& sources_;
};

class Action : public PluginASTAction {
  ActionType getActionType() override { return AddBeforeMainAction; }

  // Each is NAME=VALUE, and is meant for the pass.
  bool ParseArgs(const CompilerInstance&, const std::vector<std::string>& arguments) override {
    for (StringRef argument : arguments)
      options_[argument.split('=').first.str()] = argument.split('=').second.str();
    return true;
  }

  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance& compiler, StringRef) override {
    auto reader = std::make_unique<Reader>(compiler, std::move(options_));
    compiler.getFrontendOpts().SkipFunctionBodies = true;
    compiler.getPreprocessor().AddPragmaHandler(new Pragma(*reader));
    compiler.getPreprocessor().addPPCallbacks(std::make_unique<Files>(*reader, compiler.getSourceManager()));
    return reader;
  }

  llvm::json::Object options_;
};

const FrontendPluginRegistry::Add<Action> kRegistration("flowkeel", "describes annotated state");

}  // namespace
}  // namespace flowkeel::source
