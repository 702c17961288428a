// The convergent objects. docs/convergent.md is the manual.
#pragma once

#include <flowkeel/geo/counters.hh>
#include <flowkeel/geo/map.hh>
#include <flowkeel/state.hh>
