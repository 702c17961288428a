// Reads a NAT's arguments, when it is configured and when it is reloaded.
#pragma once

#include "elements/common/arguments.hh"
#include "elements/functions/exporter.hh"

#include <flowkeel/nat/nat.hh>

namespace flowkeel {

struct NatArguments {
  template <class Key>
  struct Version {
    nat::Pool<typename Key::Address> pool;
    std::shared_ptr<nat::Forwards<Key>> forwards = std::make_shared<nat::Forwards<Key>>();
    uint32_t capacity = 0;
  };

  // `behaviour.sharding` must be set. Its limits are then for the whole NAT.
  int read(Vector<String>& conf, const Element* element, ErrorHandler* errh);
  // The first keyword that differs, of those that cannot change live; null if none does.
  const char* fixed_change(const NatArguments& next) const;

  nat::Behaviour behaviour;
  Version<FlowKey> four;
  Version<FlowKey6> six;
  Prefix6 scope6;
  bool reject = false;
  bool shared = false;
  Exporter::Settings exporter;

 private:
  int read_addresses(const Vector<String>& addresses, const Element* element, ErrorHandler* errh);
  int read_scope(const String& text, ErrorHandler* errh);
  int read_forwards(const Vector<String>& forwards, ErrorHandler* errh);
};

}  // namespace flowkeel
