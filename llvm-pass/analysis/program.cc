#include "llvm-pass/analysis/program.hh"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/JSON.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

Variable read_variable(const json::Object& entry) {
  auto text = [&](StringRef key) { return entry.getString(key).value_or("").str(); };
  Variable variable{text("name"), text("type"), text("file")};
  variable.line = entry.getInteger("line").value_or(0);
  variable.size = entry.getInteger("size").value_or(0);
  variable.slot = entry.getInteger("slot").value_or(0);
  variable.plain_data = entry.getBoolean("plain_data").value_or(false);
  variable.custom = entry.getBoolean("custom").value_or(false);
  variable.symbol = text("symbol");
  if (text("nature") != "plain") variable.nature = text("nature") == "state" ? Nature::kState : Nature::kSoft;
  if (text("place") != "member")
    variable.place = text("place") == "global" ? Variable::Place::kGlobal : Variable::Place::kField;
  return variable;
}

}  // namespace

std::optional<Program> Program::read(Module& module) {
  StringRef text;
  GlobalVariable* holder = module.getNamedGlobal("flowkeel_description");
  if (holder == nullptr || !getConstantStringInfo(holder, text)) return std::nullopt;
  json::Value parsed = cantFail(json::parse(text));
  const json::Object& description = *parsed.getAsObject();

  Program program;
  program.module = &module;
  program.audit = description.get("audit") != nullptr;
  program.report_path = description.getString("report").value_or("");
  for (const json::Value& file : *description.getArray("files")) program.files_.insert(*file.getAsString());
  for (const json::Value& name : *description.getArray("elements"))
    program.elements.insert(*name.getAsString());
  for (const json::Value& entry : *description.getArray("variables")) {
    const Variable& variable = program.variables.emplace_back(read_variable(*entry.getAsObject()));
    if (!variable.symbol.empty()) program.globals_[variable.symbol] = program.variables.size() - 1;
  }
  program.read_glue();
  return program;
}

void Program::read_glue() {
  const Constant* all = module->getNamedGlobal("llvm.global.annotations")->getInitializer();
  for (const Value* entry : all->operand_values()) {
    auto* function = dyn_cast<Function>(cast<Constant>(entry)->getOperand(0)->stripPointerCasts());
    StringRef mark;
    if (function == nullptr || !getConstantStringInfo(cast<Constant>(entry)->getOperand(1), mark)) continue;
    if (mark.consume_front("flowkeel.hook:")) hooks[mark] = function;
    if (mark.consume_front("flowkeel.replaces:")) replacements[mark].push_back(function);
  }
}

std::optional<StringRef> annotation(const Value* value) {
  const auto* call = dyn_cast<IntrinsicInst>(value);
  StringRef text;
  if (call == nullptr || call->getIntrinsicID() != Intrinsic::ptr_annotation) return std::nullopt;
  getConstantStringInfo(call->getArgOperand(1), text);
  return text;
}

const Variable* Program::label(const Value* value) const {
  StringRef text = annotation(value).value_or("");
  size_t number = 0;
  return text.consume_front("flowkeel.") && !text.getAsInteger(10, number) ? &variables.at(number) : nullptr;
}

const Variable* Program::global(const Value* value) const {
  auto found = isa<GlobalVariable>(value) ? globals_.find(value->getName()) : globals_.end();
  return found != globals_.end() ? &variables[found->second] : nullptr;
}

GlobalVariable* Program::guard(const Variable& variable) const {
  return StringRef(variable.symbol).startswith("_ZZ")
             ? module->getNamedGlobal("_ZGV" + variable.symbol.substr(2))
             : nullptr;
}

bool Program::is_users(const Function& function) const {
  return function.getSubprogram() != nullptr && files_.contains(function.getSubprogram()->getFilename());
}

const DILocation* Program::users_location(const Instruction& at) const {
  for (const Instruction* near = &at; near != nullptr; near = near->getNextNode()) {
    for (const DILocation* frame = near->getDebugLoc(); frame != nullptr; frame = frame->getInlinedAt()) {
      if (frame->getLine() != 0 && files_.contains(frame->getFilename())) return frame;
    }
  }
  return at.getDebugLoc();
}

Place Program::place(const Instruction& at) const {
  const DILocation* location = users_location(at);
  return location != nullptr ? Place{location->getFilename().str(), location->getLine()} : Place{};
}

void Program::say(const Instruction& at, const Twine& message, bool error) {
  failed_ = failed_ || error;
  if (!said_.emplace(place(at), message.str()).second) return;
  module->getContext().diagnose(DiagnosticInfoUnsupported(
      *at.getFunction(), message, DebugLoc(users_location(at)), error ? DS_Error : DS_Warning));
}

// Clang can place only a message about an instruction.
void Program::error(const Variable& variable, const Twine& message) {
  errs() << variable.file << ":" << variable.line << ": error: " << message << "\n";
  if (!std::exchange(failed_, true)) module->getContext().emitError("some state cannot be protected");
}

void walk_references(ArrayRef<Constant*> start, function_ref<bool(GlobalValue&)> visit) {
  SmallPtrSet<Constant*, 32> seen;
  std::vector<Constant*> pending;
  auto add = [&](Value* value) {
    auto* constant = dyn_cast_or_null<Constant>(value);
    if (constant != nullptr && seen.insert(constant).second) pending.push_back(constant);
  };
  for_each(start, add);
  while (!pending.empty()) {
    Constant* next = pending.back();
    pending.pop_back();
    if (auto* global = dyn_cast<GlobalValue>(next); global != nullptr && !visit(*global)) continue;
    for_each(next->operand_values(), add);
    if (auto* function = dyn_cast<Function>(next)) {
      for (Instruction& instruction : instructions(*function)) for_each(instruction.operand_values(), add);
    }
  }
}

}  // namespace flowkeel::pass
