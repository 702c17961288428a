// The base of PrefixMatchEncrypt and PrefixMatchDecrypt: it moves packets, and keeps a `Core` for each thread.
#pragma once

#include "elements/common/ippacket.hh"
#include "elements/common/listelement.hh"

#include <click/master.hh>

#include <flowkeel/privacy/gateway/gateway.hh>

namespace flowkeel {

template <class Core>
class PrefixMatchHalf : public ListElement {
 public:
  int initialize(ErrorHandler*) override {
    _lanes = std::vector<Lane>(master()->nthreads());
    return 0;
  }

  void add_handlers() override {
    add_reader<PrefixMatchHalf, &PrefixMatchHalf::count>("count");
    add_reader<PrefixMatchHalf, &PrefixMatchHalf::drops>("drops");
  }

 protected:
  // `headroom` is what the core needs before each packet.
  explicit PrefixMatchHalf(uint32_t headroom) : _headroom(headroom) {}

  virtual privacy::Gateway& gateway() const = 0;
  virtual const privacy::Fragments& fragments() const = 0;
  virtual void process(Core& core, std::span<privacy::Parcel> batch, privacy::Time time) = 0;
  // One that the element does not have drops the packet.
  virtual int output_for(Direction direction, bool is_answer) const = 0;

  void receive(int port, Packet* next) override {
    while (next != nullptr) {
      std::array<PacketList, 4> lists;
      {
        Lane& lane = _lanes[_lanes.size() == 1 ? 0 : click_current_cpu_id() % _lanes.size()];
        privacy::SpinLock::Guard guard(lane.lock, _lanes.size() > 1);
        // Made late, since a hot-swap may bring another gateway.
        if (!lane.core) [[unlikely]]
          lane.core = std::make_unique<Core>(gateway());
        next = run_batch(lane, Direction(port), next, lists);
      }
      for (size_t output = 0; output < lists.size(); output++) send(output, lists[output]);
    }
  }

 private:
  struct alignas(64) Lane {
    mutable privacy::SpinLock lock;  // against handlers
    std::unique_ptr<Core> core;
    uint64_t count = 0;
  };

  // Writable, with no link header, and with headroom. Null if there is no memory.
  WritablePacket* stripped(Packet* packet) const {
    packet->pull(ip_bytes(packet).data() - packet->data());
    packet->set_next(nullptr);
    WritablePacket* roomy = packet->push(_headroom);
    if (roomy != nullptr) roomy->pull(_headroom);
    return roomy;
  }

  // Cuts or extends a packet to bytes of its own buffer.
  static void fit(WritablePacket* packet, Bytes bytes) {
    packet->take(packet->end_data() - (bytes.data() + bytes.size()));
    if (bytes.data() < packet->data()) {
      packet = packet->push(packet->data() - bytes.data());
    } else {
      packet->pull(bytes.data() - packet->data());
    }
    packet->clear_mac_header();
    annotate_ip(packet);
  }

  void emit_copy(Lane& lane, const privacy::Offspring& made, const Packet* cause,
                 std::span<PacketList> lists) {
    int output = output_for(made.direction, made.is_answer);
    if (output >= noutputs()) return;
    Packet* packet = Packet::make(Packet::default_headroom, made.bytes.data(), made.bytes.size(), 0);
    if (packet == nullptr) return lane.core->drops.count(Drop::kNoMemory);
    packet->copy_annotations(cause);
    annotate_ip(packet);
    lists[output].append(packet);
    if (!made.is_answer) lane.count++;
  }

  // Returns the rest of the list.
  Packet* run_batch(Lane& lane, Direction direction, Packet* next, std::span<PacketList> lists) {
    Core& core = *lane.core;
    std::array<WritablePacket*, Core::kMostParcels> packets;
    std::array<privacy::Parcel, Core::kMostParcels> parcels;
    // A capture's fragments time out as they would have when it was made.
    const bool capture = gateway().capture;
    privacy::Time time{
        static_cast<uint32_t>(Timestamp::recent().sec()),
        static_cast<uint64_t>((capture ? next->timestamp_anno() : Timestamp::recent_steady()).msecval())};
    size_t size = 0;
    while (next != nullptr && size < (capture ? 1 : packets.size())) {
      WritablePacket* packet = stripped(std::exchange(next, next->next()));
      if (packet == nullptr) [[unlikely]] {
        core.drops.count(Drop::kNoMemory);
        continue;
      }
      parcels[size] = {{packet->data(), packet->length()}, direction};
      packets[size++] = packet;
    }
    process(core, {parcels.data(), size}, time);

    const int outputs[] = {output_for(Direction::kForward, false), output_for(Direction::kReverse, false)};
    auto made = core.offspring.begin();
    for (size_t i = 0; i < size; i++) {
      if (!parcels[i].bytes.empty()) [[likely]] {
        fit(packets[i], parcels[i].bytes);
        lists[outputs[index(parcels[i].direction)]].append(packets[i]);
        lane.count++;
        continue;
      }
      for (; made != core.offspring.end() && made->cause == i; ++made)
        emit_copy(lane, *made, packets[i], lists);
      packets[i]->kill();
    }
    return next;
  }

  void for_each_lane(auto visit) const {
    for (const Lane& lane : _lanes) {
      privacy::SpinLock::Guard guard(lane.lock, true);
      if (lane.core) visit(lane);
    }
  }

  std::string count() const {
    uint64_t sum = 0;
    for_each_lane([&](const Lane& lane) { sum += lane.count; });
    return std::to_string(sum);
  }

  std::string drops() const {
    DropCounters all = fragments().drops();
    for_each_lane([&](const Lane& lane) { all.add(lane.core->drops); });
    return all.report();
  }

  const uint32_t _headroom;
  std::vector<Lane> _lanes;
};

}  // namespace flowkeel
