// The state API. A function declares its state once and runs unchanged under any protection.
// docs/state.md and docs/annotations.md are the manual.
#pragma once

#include <flowkeel/annotated/seqlock.hh>
#include <flowkeel/state/declaration.hh>
#include <flowkeel/state/table.hh>
#include <flowkeel/state/value.hh>

// FLOWKEEL_STATE goes before a member, a global or a static that must survive a crash. FLOWKEEL_SOFT goes
// before one that changes and need not.
#ifdef FLOWKEEL_PASS
#define FLOWKEEL_STATE __attribute__((annotate("flowkeel.state")))
#define FLOWKEEL_SOFT __attribute__((annotate("flowkeel.soft")))
#else
#define FLOWKEEL_STATE \
  _Pragma("GCC error \"FLOWKEEL_STATE needs the pass: compile this file with flowkeel-c++\"")
#define FLOWKEEL_SOFT
#endif
