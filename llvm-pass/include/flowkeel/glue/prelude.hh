// flowkeel-c++ reads this ahead of the user's sources.
#pragma once

#include <click/config.h>

#include <flowkeel/glue/chance.hh>
#include <flowkeel/glue/element.hh>
#include <flowkeel/glue/locks.hh>
#include <flowkeel/glue/table.hh>
#include <flowkeel/glue/types.hh>
#include <flowkeel/state.hh>

// It is a subclass that is exported, once the plugin has written one.
#undef EXPORT_ELEMENT
#define FLOWKEEL_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EXPORT_ELEMENT(...) FLOWKEEL_PRAGMA(flowkeel export __VA_ARGS__)
