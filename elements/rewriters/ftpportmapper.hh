#pragma once

#include "elements/rewriters/helperelement.hh"

#include <flowkeel/rewriters/ftp_helper.hh>

namespace flowkeel {

/*
=c
FTPPortMapper(CONTROL_REWRITER, DATA_REWRITER, DATA_REWRITER_INPUT)

=s flowkeel
lets active-mode FTP through rewriters

=d
On Click and FastClick, which have their own, this class is called FlowkeelFTPPortMapper.

Takes the packets that FTP clients send on their control connections. For each PORT command it makes a mapping in
DATA_REWRITER, as if the client had sent from that port to the server's data port and the packet had come to input
DATA_REWRITER_INPUT. It then writes the mapping's address and port into the command. The server's data port is
taken to be one below its control port.

Its output must lead to CONTROL_REWRITER, an IPRewriter or TCPRewriter through which the server's replies pass
too, and which shifts the sequence numbers. It may also be DATA_REWRITER.

A command is translated if it first arrives within one segment, and names the client's own address. However it is
retransmitted, the server gets the same bytes. A segment that arrives after a gap is dropped, as is a fifth command
while four are unacknowledged; TCP sends them again. At most 16,384 control connections are followed for one
rewriter, each for as long as its mapping lasts. The commands of any more pass untranslated.

=h drops r
A line for each reason, with its count.

=h unfollowed r
Segments that passed unread, because too many control connections were being followed.

=e
  ftp :: FTPPortMapper(rw, rw, 0) -> [0]rw;
*/
class FTPPortMapper : public HelperElement {
 public:
  const char* class_name() const override { return "FTPPortMapper"; }
  const char* port_count() const override { return PORTS_1_1; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  std::string unfollowed() const { return std::to_string(_helper.control->streams.refusals()); }
  Drop help(Work& work) override;

  FtpHelper _helper;
  std::vector<uint8_t> _edited;
};

}  // namespace flowkeel
