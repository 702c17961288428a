#include "driver/io/link_type.hh"

#include <clicknet/ether.h>
#include <pcap/pcap.h>

namespace flowkeel::driver {
namespace {

constexpr std::pair<const char*, int> click_link_names[] = {
    {"ETHER", DLT_EN10MB},      {"IP", DLT_RAW},
    {"SLL", DLT_LINUX_SLL},     {"802_11", DLT_IEEE802_11},
    {"ATM", DLT_ATM_RFC1483},   {"AIRONET", DLT_AIRONET_HEADER},
    {"HDLC", DLT_C_HDLC},       {"PPP_HDLC", DLT_PPP_SERIAL},
    {"PRISM", DLT_PRISM_HEADER}};

struct LinkHeader {
  int link_type;
  uint32_t length;
  int ethertype_offset;  // -1 if the IP version alone tells
};
constexpr LinkHeader link_headers[] = {{DLT_EN10MB, 14, 12}, {DLT_LINUX_SLL, 16, 14}, {DLT_LINUX_SLL2, 20, 0},
                                       {DLT_RAW, 0, -1},     {DLT_IPV4, 0, -1},       {DLT_IPV6, 0, -1},
                                       {DLT_NULL, 4, -1},    {DLT_LOOP, 4, -1}};

const LinkHeader* find_link_header(int link_type) {
  for (const LinkHeader& header : link_headers)
    if (header.link_type == link_type) return &header;
  return nullptr;
}

}  // namespace

bool LinkTypeArg::parse(const String& text, int& link_type, const ArgContext& args) {
  int found = pcap_datalink_name_to_val(text.c_str());
  for (const auto& [name, value] : click_link_names)
    if (text == name) found = value;
  if (found < 0) return args.expected("ETHER, IP or another link type that libpcap knows", text);
  link_type = found;
  return true;
}

String LinkTypeArg::unparse(int link_type) {
  for (const auto& [name, value] : click_link_names)
    if (link_type == value) return name;
  const char* name = pcap_datalink_val_to_name(link_type);
  return name ? String(name) : "#" + String(link_type);
}

bool can_find_ip(int link_type) { return find_link_header(link_type) != nullptr; }

bool mark_ip_header(Packet* frame, int link_type) {
  const LinkHeader* link = find_link_header(link_type);
  if (!link || frame->length() < link->length + 20) return false;
  const unsigned char* ip = frame->data() + link->length;

  int version = ip[0] >> 4;
  if (link->ethertype_offset >= 0) {
    const auto load = [](const unsigned char* at) { return at[0] << 8 | at[1]; };
    int type = load(frame->data() + link->ethertype_offset);
    for (; (type == ETHERTYPE_8021Q || type == 0x88A8) && frame->end_data() - ip >= 24; ip += 4)
      type = load(ip + 2);
    version = type == ETHERTYPE_IP ? 4 : type == ETHERTYPE_IP6 ? 6 : 0;
  }
  const int length = version == 4 ? (ip[0] & 0xF) * 4 : 40;
  if ((version != 4 && version != 6) || ip[0] >> 4 != version || length < 20 ||
      frame->end_data() - ip < length)
    return false;
  frame->set_network_header(ip, length);
  if (version == 4) frame->set_dst_ip_anno(IPAddress(ip + 16));
  return true;
}

}  // namespace flowkeel::driver
