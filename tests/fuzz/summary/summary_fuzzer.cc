// Reads arbitrary bytes as an IP summary dump, and describes the packets that result: `make fuzz-summary`.
#include <click/confparse.hh>

#include "driver/summary/reader.hh"

using namespace flowkeel::driver::summary;

namespace {

void describe(Packet* packet) {
  static const Vector<const Field*> fields = [] {
    Vector<const Field*> found;
    for (String rest =
             "timestamp first_ntimestamp eth_src ip_src ip_fragoff ip_len ip_opt sport tcp_flags tcp_urp "
             "tcp_opt "
             "tcp_sack udp_len icmp_code_name icmp_seq icmp_nextmtu payload payload_md5";
         rest;)
      found.push_back(find_field(cp_shift_spacevec(rest)));
    return found;
  }();
  if (!packet) return;
  const Dissection parts(packet, true, true);
  for (const Field* field : fields)
    if (const auto value = parts.value(*field)) to_text(*field, *value, parts.icmp_type());
  packet->kill();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The same bytes, taken as an IP packet.
  if (Packet* packet = Packet::make(data, size)) {
    packet->set_network_header(packet->data(), 0);
    describe(packet);
  }

  FILE* stream = fmemopen(const_cast<uint8_t*>(data), size, "r");
  if (!stream) return 0;
  Reader reader;
  Record record;
  SilentErrorHandler errh;
  if (reader.start(stream, "fuzz", &errh))
    while (reader.next(record)) describe(make_packet(record, reader.protocol, size % 2));
  fclose(stream);
  return 0;
}
