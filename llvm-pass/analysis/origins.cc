#include "llvm-pass/analysis/origins.hh"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Operator.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

bool merge(Origins& into, const Origins& more) {
  size_t before = into.size();
  for (const Origin& origin : more) {
    if (!is_contained(into, origin)) into.push_back(origin);
  }
  return into.size() != before;
}

bool has_pointer(const Type* type) { return type->isPointerTy() || any_of(type->subtypes(), has_pointer); }

Origins through(Origins origins, Instruction& site) {
  for (Origin& origin : origins) {
    if (!origin.is_local()) origin.site = &site;
  }
  return origins;
}

}  // namespace

OriginAnalysis::OriginAnalysis(Function& function, const Program& program, Callees& callees)
    : program_(program), callees_(callees) {
  while (std::exchange(changed_, false)) {
    for (Instruction& instruction : instructions(function)) {
      Origins origins = evaluate(instruction);
      if (!origins.empty() && merge(values_[&instruction], origins)) changed_ = true;
    }
  }
}

Origins OriginAnalysis::of(const Value* value) const {
  if (const Variable* global = program_.global(value)) return {{global, global}};
  if (!isa<ConstantExpr>(value) && !isa<ConstantAggregate>(value)) return values_.lookup(value);
  Origins origins;
  for (const Value* operand : cast<Constant>(value)->operand_values()) merge(origins, of(operand));
  return origins;
}

Origins OriginAnalysis::held_by(const Value* address) const {
  Origins held;
  for (const Origin& origin : of(address)) {
    if (origin.is_local()) merge(held, contents_.lookup(origin.base));
  }
  return held;
}

Origins OriginAnalysis::inside(const Value* value) const {
  Origins all = held_by(value);
  for (size_t i = 0; i < all.size(); i++) {
    if (all[i].is_local()) merge(all, contents_.lookup(all[i].base));
  }
  return all;
}

bool OriginAnalysis::only_local(const Value* value) const {
  Origins origins = of(value);
  return !origins.empty() && all_of(origins, [](const Origin& origin) { return origin.is_local(); });
}

Origins OriginAnalysis::kept_by(const CallBase& call) const {
  const Callee& callee = callees_[call];
  Origins kept;
  if (callee.is_string() || callee.is_const) return kept;
  for (const Use& argument : drop_begin(call.args(), first_argument(call) + 1)) {
    merge(kept, held_by(argument));
    if (StringRef(callee.scope).contains('*')) merge(kept, of(argument));
  }
  return kept;
}

void OriginAnalysis::store(const Value* address, const Origins& stored) {
  for (const Origin& origin : of(address)) {
    if (origin.is_local() && !stored.empty() && merge(contents_[origin.base], stored)) changed_ = true;
  }
}

Origins OriginAnalysis::labelled(const Variable& label, Value* address) const {
  if (label.place == Variable::Place::kMember) {
    auto* field = dyn_cast<GEPOperator>(address);
    return {{&label, &label, field != nullptr ? field->getPointerOperand() : nullptr}};
  }
  Origins origins = of(address);
  if (origins.empty() && label.nature == Nature::kSoft) return {{&label, &label}};
  for (Origin& origin : origins) {
    if (!origin.is_local() && !origin.is(Nature::kSoft) && label.nature != Nature::kState)
      origin.label = &label;
  }
  return origins;
}

Origins OriginAnalysis::loaded(LoadInst& load) const {
  if (!has_pointer(load.getType())) return {};
  Origins origins = held_by(load.getPointerOperand());
  for (Origin origin : of(load.getPointerOperand())) {
    if (origin.is_local()) continue;
    origin.behind = origin.is(Nature::kPlain);
    if (origin.is(Nature::kState) && origin.variable->custom) {
      merge(origins, through({origin}, load));
    } else if (origin.behind) {
      merge(origins, {origin});
    }
  }
  return origins;
}

Origins OriginAnalysis::returned(CallBase& call) {
  if (const Variable* label = program_.label(&call)) return labelled(*label, call.getArgOperand(0));
  if (auto* copy = dyn_cast<MemTransferInst>(&call)) store(copy->getRawDest(), held_by(copy->getRawSource()));
  if (call.arg_size() <= first_argument(call)) return {};

  const Callee& callee = callees_[call];
  const Value* first = call.getArgOperand(first_argument(call));
  Origins result;
  if (callee.kind == Callee::kContainer) {
    store(first, kept_by(call));
    if (!call.hasStructRetAttr() || callee.reaches()) result = through(of(first), call);
  } else if (callee.kind == Callee::kOwn) {
    for (const Use& argument : drop_begin(call.args(), first_argument(call))) {
      merge(result, of(argument));
      merge(result, inside(argument));
    }
  } else if (callee.kind == Callee::kHarmless && !call.hasStructRetAttr() &&
             !StringRef(callee.scope).contains("Packet")) {
    result = of(first);
  }
  if (call.hasStructRetAttr()) store(call.getArgOperand(0), result);
  return has_pointer(call.getType()) ? result : Origins();
}

Origins OriginAnalysis::evaluate(Instruction& instruction) {
  switch (instruction.getOpcode()) {
    case Instruction::Alloca:
      return {{nullptr, nullptr, &instruction}};
    case Instruction::Load:
      return loaded(cast<LoadInst>(instruction));
    case Instruction::Store:
      store(instruction.getOperand(1), of(instruction.getOperand(0)));
      return {};
    case Instruction::Call:
      return returned(cast<CallBase>(instruction));
    case Instruction::Sub:
      // The distance between two pointers is only a number.
      return of(instruction.getOperand(1)).empty() ? of(instruction.getOperand(0)) : Origins();
    case Instruction::ExtractValue:
      return has_pointer(instruction.getType()) ? of(instruction.getOperand(0)) : Origins();
    case Instruction::GetElementPtr:
    case Instruction::BitCast:
    case Instruction::PtrToInt:
    case Instruction::IntToPtr:
    case Instruction::Freeze:
      return of(instruction.getOperand(0));
    case Instruction::PHI:
    case Instruction::Select:
    case Instruction::InsertValue:
    case Instruction::Add:
    case Instruction::And:
    case Instruction::Or:
    case Instruction::Xor: {
      Origins origins;
      for (const Value* operand : instruction.operand_values()) merge(origins, of(operand));
      return origins;
    }
    default:
      return {};
  }
}

}  // namespace flowkeel::pass
