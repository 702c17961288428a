#include "driver/ethernet/arp_cache.hh"

#include <click/straccum.hh>

namespace flowkeel::driver {

void ArpCache::set_limits(const Limits& limits) {
  _limits = limits;
  for (uint32_t* limit : {&_limits.packets, &_limits.entries, &_limits.packets_per_entry})
    if (*limit == 0) *limit = default_bound;
  enforce_limits();
}

void ArpCache::enforce_limits() {
  while (count() > _limits.entries) forget(_by_age.front().address);
  drop_oldest_until(_limits.packets);
}

ArpCache::Neighbour& ArpCache::entry(IPAddress address, Timestamp now) {
  if (const auto found = _by_address.find(address); found != _by_address.end()) {
    if (likely(!expired(*found->second, now))) return *found->second;
    forget(address);
  }
  if (count() >= _limits.entries) forget(_by_age.front().address);
  Neighbour& neighbour = _by_age.emplace_back();
  neighbour.address = address;
  neighbour.updated = now;
  _by_address[address] = std::prev(_by_age.end());
  return neighbour;
}

void ArpCache::hold(Neighbour& neighbour, Packet* packet) {
  if (neighbour.waiting && neighbour.waiting->count() >= _limits.packets_per_entry) {
    ++_drops;
    return packet->kill();
  }
  if (neighbour.waiting) {
    neighbour.waiting->append_packet(packet);
  } else {
    neighbour.waiting = PacketBatch::make_from_packet(packet);
    neighbour.turn = _waiting.insert(_waiting.end(), &neighbour);
  }
  if (++_length > _limits.packets)
    drop_oldest_until(std::max(_limits.packets - _limits.packets / _limits.slim_factor, 1U));
}

PacketBatch* ArpCache::release(Neighbour& neighbour) {
  if (!neighbour.waiting) return nullptr;
  _waiting.erase(neighbour.turn);
  _length -= neighbour.waiting->count();
  return std::exchange(neighbour.waiting, nullptr);
}

void ArpCache::drop_oldest_until(uint32_t length) {
  while (_length > length) {
    Neighbour& oldest = *_waiting.front();
    PacketBatch* dropped = oldest.waiting;
    if (PacketBatch* rest = dropped->split(_length - length)) {
      oldest.waiting = rest;
      _length -= dropped->count();
    } else {
      release(oldest);
    }
    _drops += dropped->count();
    dropped->kill();
  }
}

PacketBatch* ArpCache::learn(IPAddress address, const EtherAddress& ether, Timestamp now) {
  Neighbour& neighbour = entry(address, now);
  neighbour.ether = ether;
  neighbour.known = true;
  neighbour.updated = now;
  _by_age.splice(_by_age.end(), _by_age, _by_address[address]);
  return release(neighbour);
}

void ArpCache::forget(IPAddress address) {
  const auto node = _by_address.extract(address);
  if (!node) return;
  if (PacketBatch* dropped = release(*node.mapped())) {
    _drops += dropped->count();
    dropped->kill();
  }
  _by_age.erase(node.mapped());
}

void ArpCache::expire(Timestamp now) {
  while (!_by_age.empty() && expired(_by_age.front(), now)) forget(_by_age.front().address);
}

void ArpCache::clear() {
  while (!_by_age.empty()) forget(_by_age.front().address);
}

void ArpCache::take_over(ArpCache& other) {
  _by_age.swap(other._by_age);
  _by_address.swap(other._by_address);
  _waiting.swap(other._waiting);
  std::swap(_length, other._length);
  std::swap(_drops, other._drops);
  enforce_limits();
}

String ArpCache::unparse(Timestamp now) const {
  StringAccum text;
  for (const Neighbour& neighbour : _by_age) {
    const Timestamp age = std::max(now - neighbour.updated, Timestamp());
    text << neighbour.address << ' ' << int{neighbour.known && !expired(neighbour, now)} << ' '
         << neighbour.ether << ' ' << Timestamp::make_msec(age.msecval()) << '\n';
  }
  return text.take_string();
}

}  // namespace flowkeel::driver
