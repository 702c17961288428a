// The frames between this node and one peer. Messages share frames, so a log rides with the packets that
// need it, and small packets cost a fraction of a frame each.
#pragma once

#include <flowkeel/chain/framing.hh>

namespace flowkeel::chain {

class Link {
 public:
  Link(Framing& framing, Layout::Node peer, Micros now);

  const Layout::Node& peer() const { return peer_; }
  size_t mtu() const { return mtu_; }
  // Takes effect from the next frame.
  void set_mtu(size_t mtu);

  // Heartbeats and leases never share a frame with log bytes, so they survive whatever drops only logs.
  template <class Message>
  void send_control(const Message& message, Bytes tail = {}) {
    if (carries_log_) flush();
    send(message, tail);
    carries_control_ = true;
  }

  template <class Message>
  void send(const Message& message, Bytes tail = {}) {
    size_t size = codec::size<Message>() + tail.size();
    if (kMessageHeader + size > room()) flush();
    Writer out(&frame_[used_]);
    out.put(Message::kType);
    out.put<uint16_t>(size);
    codec::write(out, message);
    out.put_bytes(tail);
    used_ += kMessageHeader + size;
  }

  // These two split what does not fit.
  template <class Message>
  void send_log(Message message, Bytes bytes) {
    if (carries_control_) flush();
    framing_.counters.log_bytes_sent += bytes.size();
    while (!bytes.empty()) {
      if (room_after<Message>() == 0) flush();
      Bytes part = bytes.first(std::min(bytes.size(), room_after<Message>()));
      send(message, part);
      carries_log_ = true;
      message.position += part.size();
      bytes = bytes.subspan(part.size());
    }
  }
  void send_packet(PacketStart message, Bytes packet);
  // One frame as long as the interface allows, whatever mtu() is.
  void send_jumbo_probe();
  void flush();

  // False for a frame that came before, or is too old to tell.
  bool accept(uint64_t sequence);
  uint64_t newest() const { return newest_; }
  void refuse_up_to(uint64_t sequence) {
    newest_ = sequence;
    seen_ = ~uint64_t{0};
  }
  // These return the whole packet once there is one; it is valid until the next call.
  Bytes receive_start(const PacketStart& start, Bytes bytes);
  Bytes receive_rest(Bytes bytes);
  const PacketStart& last_start() const { return start_; }

 private:
  size_t room() const { return ether::kSize + mtu_ - Framing::kAfter - used_; }
  // How many bytes can follow a Message in this frame.
  template <class Message>
  size_t room_after() const {
    return room() - std::min(room(), kMessageHeader + codec::size<Message>());
  }

  Framing& framing_;
  Layout::Node peer_;

  std::vector<uint8_t> frame_;
  size_t used_ = Framing::kBefore;
  size_t mtu_;
  bool carries_log_ = false;
  bool carries_control_ = false;
  uint64_t next_sequence_;

  uint64_t newest_ = 0;
  uint64_t seen_ = 0;  // bit n: frame newest_ - n
  uint64_t current_ = 0;

  PacketStart start_;
  std::vector<uint8_t> partial_;
  uint64_t partial_sequence_ = 0;
};

}  // namespace flowkeel::chain
