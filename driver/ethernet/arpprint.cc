/*
=c
ARPPrint([LABEL, keywords])

=s arp
prints ARP messages in the manner of tcpdump

=d
Prints a line for each ARP message for IPv4, and passes every packet on. The message is at the network header
annotation or, in a packet without one, after the Ethernet header that the packet starts with.

Keywords:

  LABEL      Text to start each line with.
  TAG        The same as LABEL.
  TIMESTAMP  Show the timestamp. Default true.
  ETHER      Show the frame's Ethernet addresses. Default false.
  OUTFILE    Write to this file and not to standard error.
  ACTIVE     If false, print nothing. Default true.

=h active rw

=e
  Idle -> Classifier(12/0806) -> ARPPrint(ETHER true) -> Discard;
*/
#include "driver/ethernet/frames.hh"
#include "driver/ip/datagram.hh"
#include "driver/standard/printer.hh"

namespace flowkeel::driver {
namespace {

class ARPPrint final : public HeaderPrinter {
 public:
  const char* class_name() const override { return "ARPPrint"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(conf, this, errh);
    return complete(args.read_p("LABEL", _label).read("TAG", _label).read("ETHER", _ether));
  }

 private:
  // RFC 903 and RFC 2390.
  enum { reverse_request = 3, reverse_reply = 4, inverse_request = 8, inverse_reply = 9 };

  bool describe(const Packet& packet, StringAccum& line) const override {
    const bool marked = packet.has_network_header();
    const Bytes link = bytes_from(&packet, marked ? packet.mac_header() : packet.data());
    const bool has_link = link.size() >= ether::kSize;
    if (!marked && (!has_link || load<Be16>(&link[ether::kType]) != ether::kArp)) return false;
    if (_ether && has_link)
      line << EtherAddress(&link[ether::kSource]) << " > " << EtherAddress(&link[0]) << ": ";
    const Bytes bytes = marked ? bytes_from(&packet, packet.network_header()) : link.subspan(ether::kSize);
    if (bytes.size() < sizeof(click_ether_arp)) return line << "truncated-arp (" << bytes.size() << ')', true;
    const auto fields = load<click_ether_arp>(bytes.data());
    const click_arp& kind = fields.ea_hdr;
    if (kind.ar_pro != htons(ETHERTYPE_IP) || kind.ar_hln != 6 || kind.ar_pln != 4) return false;
    describe_message(ArpMessage::of(fields), line);
    if (kind.ar_hrd != htons(ARPHRD_ETHER)) line << "hardware #" << ntohs(kind.ar_hrd);
    return true;
  }

  static void describe_message(const ArpMessage& message, StringAccum& line) {
    const char* kind = message.operation < inverse_request ? "rarp" : "invarp";
    switch (message.operation) {
      case ARPOP_REQUEST:
        line << "arp who-has " << message.target;
        if (message.target_ether) line << " (" << message.target_ether << ')';
        line << " tell " << message.sender;
        break;
      case ARPOP_REPLY:
        line << "arp reply " << message.sender << " is-at " << message.sender_ether;
        break;
      case reverse_request:
      case inverse_request:
        line << kind << " who-is " << message.target_ether << " tell " << message.sender_ether;
        break;
      case reverse_reply:
      case inverse_reply:
        line << kind << " reply " << message.target_ether << " at " << message.target;
        break;
      default:
        line << "arp-#" << message.operation;
    }
  }

  bool _ether = false;
};

EXPORT_ELEMENT(ARPPrint)

}  // namespace
}  // namespace flowkeel::driver
