// Lets active-mode FTP through a rewriter, by translating the client's PORT commands (RFC 959, 4.1.2).
#pragma once

#include <flowkeel/rewriters/rewriter.hh>

namespace flowkeel {

class FtpHelper {
 public:
  // So many control connections are followed for one rewriter. Others pass unchanged.
  static constexpr uint32_t kMostConnections = 16384;

  Rewriter* control = nullptr;  // the packets pass through it afterwards; its `streams` must be allocated
  Rewriter* data = nullptr;
  unsigned data_input = 0;

  // Takes a packet from the client. `edited` gets the packet to send in its place, or is left empty.
  Drop process(Bytes packet, std::vector<uint8_t>& edited);

 private:
  Drop read_commands(EditedStream& stream, uint32_t start, std::string_view payload, bool intact);
};

}  // namespace flowkeel
