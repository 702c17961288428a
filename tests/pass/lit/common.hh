#pragma once
#include <click/config.h>

#include <click/args.hh>
#include <click/hashtable.hh>
#include <click/straccum.hh>
#include <click/sync.hh>
#include <click/timer.hh>
#include <flowkeel/state.hh>

// Each case is a virtual function, so that it is kept, and is judged as code that runs for a packet.
#define CASE virtual void

struct Base : Element {
  const char* class_name() const override { return "Case"; }
};
