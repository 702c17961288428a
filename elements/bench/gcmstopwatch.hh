#pragma once

#include "elements/common/listelement.hh"

namespace flowkeel {

/*
=c
GcmStopwatch(LENGTH)

=s flowkeel
times the bare AES-GCM calls that PrefixMatch makes

=d
A run seals 32 buffers in place and then opens them, again and again, with one key and the library that a gateway
would use.

Keywords:

  LENGTH  Of each buffer, from 1 to 65535 bytes.

=h run w
Seals and opens this many buffers, and returns when they are done.

=h result r
As Stopwatch's, with a line for sealing and a line for opening.

=h engine r
"libipsec-mb" or "OpenSSL".
*/
class GcmStopwatch final : public ListElement {
 public:
  const char* class_name() const override { return "GcmStopwatch"; }
  const char* port_count() const override { return PORTS_0_0; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  static int write_run(const String& text, Element* element, void*, ErrorHandler* errh);
  void receive(int, Packet*) override {}
  void run(uint64_t count);
  std::string result() const { return _result; }
  std::string engine() const;

  uint32_t _length = 0;
  std::string _result;
};

}  // namespace flowkeel
