#include <flowkeel/chain/link.hh>

namespace flowkeel::chain {

// Sequence numbers start from the clock, so those of a link that is made again are higher than before.
Link::Link(Framing& framing, Layout::Node peer, Micros now)
    : framing_(framing),
      peer_(std::move(peer)),
      frame_(ether::kSize + framing.settings().mtu),
      mtu_(std::min<size_t>(framing.settings().mtu, 1500)),
      next_sequence_((now << 8) + 1) {}

void Link::set_mtu(size_t mtu) {
  if (mtu == mtu_) return;
  flush();
  mtu_ = mtu;
}

void Link::send_packet(PacketStart message, Bytes packet) {
  message.size = packet.size();
  size_t here = room_after<PacketStart>();
  // A packet that any frame could hold is not split: losing either half would lose it.
  if (packet.size() > here && (here == 0 || packet.size() <= here + used_ - Framing::kBefore)) flush();
  size_t part = std::min(packet.size(), room_after<PacketStart>());
  send(message, packet.first(part));
  for (packet = packet.subspan(part); !packet.empty(); packet = packet.subspan(part)) {
    flush();
    part = std::min(packet.size(), room_after<PacketRest>());
    send(PacketRest{}, packet.first(part));
  }
}

void Link::send_jumbo_probe() {
  flush();
  size_t usual = std::exchange(mtu_, framing_.settings().mtu);
  send(Padding{}, std::vector<uint8_t>(room_after<Padding>()));
  set_mtu(usual);
  flush();
}

void Link::flush() {
  if (used_ == Framing::kBefore) return;
  FrameHeader header;
  header.flags = carries_log_ ? FrameHeader::kCarriesLog : 0;
  header.to = peer_.incarnation;
  header.sequence = next_sequence_++;
  framing_.send({frame_.data(), used_ + Framing::kAfter}, peer_.address, header);
  used_ = Framing::kBefore;
  carries_log_ = carries_control_ = false;
}

bool Link::accept(uint64_t sequence) {
  if (sequence > newest_) {
    seen_ = sequence - newest_ < 64 ? seen_ << (sequence - newest_) : 0;
    newest_ = sequence;
  }
  uint64_t age = newest_ - sequence;
  if (age >= 64 || (seen_ >> age & 1) != 0) return false;
  seen_ |= uint64_t{1} << age;
  current_ = sequence;
  return true;
}

Bytes Link::receive_start(const PacketStart& start, Bytes bytes) {
  start_ = start;
  partial_.clear();
  if (bytes.size() >= start.size) return bytes.first(start.size);
  partial_.assign(bytes.begin(), bytes.end());
  partial_sequence_ = current_;
  return {};
}

Bytes Link::receive_rest(Bytes bytes) {
  if (partial_.empty() || current_ != partial_sequence_ + 1 || partial_.size() + bytes.size() > start_.size) {
    return {};
  }
  partial_.insert(partial_.end(), bytes.begin(), bytes.end());
  partial_sequence_ = current_;
  return !bytes.empty() && partial_.size() == start_.size ? Bytes(partial_) : Bytes();
}

}  // namespace flowkeel::chain
