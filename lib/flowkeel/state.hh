// The state API. A function declares its state once and runs unchanged under any protection.
// docs/state.md is the manual.
#pragma once

#include <flowkeel/state/declaration.hh>
#include <flowkeel/state/table.hh>
#include <flowkeel/state/value.hh>
