// Sends a cached response in the server's name, on a connection that the server has been cut from, and then closes it.
#pragma once

#include <flowkeel/dpi/gateway/gate.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel::dpi {

class Responder {
 public:
  // `client` and `server` are the gates of the two sides.
  Responder(const tcp::Connection& connection, const Gate& client, const Gate& server, std::string response,
            Millis now);

  // One of the client's.
  void take(const tcp::Segment& segment, Millis now);
  void flush(Millis now, std::vector<edge::Datagram>& made);
  bool done() const { return done_; }
  size_t memory() const { return response_.size(); }

 private:
  // Of the response and its FIN.
  size_t total() const { return response_.size() + 1; }
  void go_back();

  tcp::Header header_;  // with the response's first sequence number
  std::optional<tcp::Timestamps> timestamps_;
  std::string response_;
  size_t mss_;
  unsigned scale_;
  size_t window_;
  size_t flight_;  // the most, in segments
  size_t acked_ = 0;
  size_t next_ = 0;
  size_t furthest_ = 0;
  size_t recovered_at_ = 0;
  unsigned duplicates_ = 0;
  unsigned timeouts_ = 0;
  Millis since_;
  bool owes_ = false;
  bool client_finished_ = false;
  bool done_ = false;
};

}  // namespace flowkeel::dpi
