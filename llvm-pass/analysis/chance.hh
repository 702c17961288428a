// Instructions that read a clock or a generator with no function to call.
#pragma once

#include <llvm/IR/InstrTypes.h>

namespace flowkeel::pass {

enum class Chance : uint8_t {
  kNone,
  kCycles,       // the result, or its first member, is the cycle counter
  kCycleHalves,  // its first two members are the counter's low and high halves
  kOther,
  kUnknown,  // assembly that may do anything
};

Chance chance_of(const llvm::CallBase& call);

}  // namespace flowkeel::pass
