// The NAT core for one IP version and one shard. docs/nat.md describes what it does.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/nat/keystream.hh>
#include <flowkeel/nat/mapping.hh>

namespace flowkeel::nat {

// Who may send to an endpoint mapping (RFC 4787, 5): anyone, the hosts that it has sent to, or those very ports.
enum class Filtering : uint8_t { kEndpoint, kAddress, kAddressAndPort };

// Fixed while a NAT runs.
struct Behaviour {
  static constexpr uint32_t kNoLimit = UINT32_MAX;

  Style style = Style::kEndpoint;
  Filtering filtering = Filtering::kEndpoint;
  PortRange ports{1024, 65535};
  bool random_ports = false;
  bool parity = false;
  bool inbound_refresh = true;
  // For one shard.
  uint32_t host_limit = kNoLimit;
  uint32_t forward_limit = kNoLimit;
  // With no host limit, no more hosts than this are remembered. The others keep to the address that their hash gives.
  uint32_t remembered_hosts = kDefaultCapacity;
  Timeouts timeouts;
  Sharding sharding;
};

template <class Key>
class Translator {
 public:
  using Address = typename Key::Address;
  using Record = Mapping<Key>;

  // So many other addresses are tried for a new host whose own has no port left.
  static constexpr unsigned kSpareAddresses = 8;

  Table<Record, 2> mappings;
  Table<Host<Address>> hosts;          // used only if tracks_hosts()
  Value<uint32_t> forwarded;           // entries of that role
  const Convergent* lessee = nullptr;  // if it is shared: only the ports of that object's seat are handed out

  // `pool` has an address.
  Translator(Behaviour behaviour, Pool<Address> pool,
             const Keystream::Secret& secret = {random_seed(), random_seed()});

  // Calls declare(name, object) for each state object in use.
  template <class Declare>
  void declare(Declare declare) {
    std::string version = std::is_same_v<Key, FlowKey6> ? "6" : "";
    declare("mappings" + version, mappings);
    declare("forwarded" + version, forwarded);
    if (tracks_hosts()) declare("hosts" + version, hosts);
  }
  [[nodiscard]] bool allocate(uint32_t capacity, uint64_t seed = random_seed());
  size_t memory() const { return mappings.memory() + (tracks_hosts() ? hosts.memory() : 0); }
  const Behaviour& behaviour() const { return behaviour_; }
  const Pool<Address>& pool() const { return pool_; }

  // The public address that is tried first for a host.
  Address home_of(const Address& inside) const {
    const Host<Address>* host = host_of(inside);
    return host != nullptr && pool_.contains(host->paired) ? host->paired : pool_.at(home_number(inside));
  }

  // A bit for each kind of entry that there is for a packet with this key.
  unsigned entries_for(const Key& key, unsigned side) const {
    const Key to_host =
        key_between<Key>(near_end(key, side), {far_end(key, side).address, {}}, key.protocol(), side);
    unsigned found = 0;
    for (const Key& each : {match_key(behaviour_.style, key, side), tagged(key, Role::kForwarded, side),
                            tagged(key, Role::kPermit, side), tagged(to_host, Role::kPermit, side)})
      found = 2 * found + (mappings.peek(each) != nullptr ? 1 : 0);
    return found;
  }

  // From any thread. The next batch uses them; connections that earlier ones let in go on.
  void set_forwards(std::shared_ptr<const Forwards<Key>> forwards);

  void process(unsigned side, std::span<Work> batch);

 private:
  using Entry = typename Table<Record, 2>::Entry;
  using End = Endpoint<Address>;
  using Packet = BasicFlow<Key>;

  // The entry that translates a packet, or why there is none.
  struct Found {
    Found(Entry entry) : record(&*entry) {}  // NOLINT(google-explicit-constructor)
    Found(Drop reason) : drop(reason) {}     // NOLINT(google-explicit-constructor)
    const Record* record = nullptr;
    Drop drop = Drop::kNone;
  };

  // What a new flow from the inside gets.
  struct Grant {
    End outside;
    Role role = Role::kMapping;
    Drop drop = Drop::kNone;
  };

  static Key match_key(Style style, const Key& key, unsigned side) {
    if (style == Style::kFlow) return key.tagged(side);
    return side == kInside ? key.source_only() : key.destination_only().tagged(kOutside);
  }
  static Key translated(const Record& record, const Key& key, unsigned side) {
    return key_between<Key>(side == kInside ? record.outside() : record.inside(), far_end(key, side),
                            key.protocol(), side);
  }
  // A ping that goes in, or its answer: only a forward carries those.
  static bool pings_inward(const Packet& packet, unsigned side) {
    return packet.kind == (side == kInside ? Flow::kEchoReply : Flow::kEcho);
  }
  static bool is_reset(const Packet& packet) {
    return packet.kind == Flow::kTcp && (packet.tcp_flags & tcp::kRst) != 0;
  }
  static std::array<Key, 2> keys_between(Role role, const End& inside, const End& outside, const End& peer,
                                         const Packet& packet) {
    return {tagged(key_between<Key>(inside, peer, packet.key.protocol(), kInside), role, kInside),
            tagged(key_between<Key>(outside, peer, packet.key.protocol(), kOutside), role, kOutside)};
  }
  // Neither an error (RFC 5508, REQ-6) nor a reset (RFC 7857, 7.1) keeps an entry alive.
  [[gnu::always_inline]] void refresh(Entry entry, const Packet& packet, unsigned side) {
    if (packet.kind == Flow::kIcmpError || is_reset(packet)) [[unlikely]]
      return;
    if (side == kInside || behaviour_.inbound_refresh || entry->role == Role::kForwarded)
      mappings.touch(entry);
  }
  bool tracks_hosts() const { return behaviour_.host_limit != Behaviour::kNoLimit || pool_.size() > 1; }

  // translator.cc: packets of known flows.
  template <Style S, unsigned Side>
  void process_as(std::span<Work> batch);
  template <Style S, unsigned Side>
  Drop decide(Work& work);
  template <Style S, unsigned Side>
  Found find(const Packet& packet, uint64_t hash);
  void follow(Entry entry, const Packet& packet, unsigned side);
  void track(Entry entry, const Packet& packet, unsigned side);
  Drop hairpin(Work& work, const Record& source);

  // admission.cc: packets between ends that no mapping names.
  Found find_other(const Packet& packet, unsigned side, Entry mapping);
  void follow_other(Entry entry, const Packet& packet, unsigned side);
  Entry find_forwarded(const Packet& packet, unsigned side);
  std::optional<End> forward_for(const Packet& packet) const;
  Drop filter(const Packet& packet, unsigned side, const Record& mapping);
  Found open_outward(const Packet& packet);
  Found open_forwarded(const Packet& packet, unsigned side, const End& inside, const End& outside);
  Found insert(const Packet& packet, unsigned side, Role role, const std::array<Key, 2>& keys);
  void count(const Record& record, Turnover turnover);

  // allocation.cc: choosing a public endpoint. These change no state.
  void prefetch_grants(std::span<const Work* const> newcomers) const;
  Grant grant(const Key& key);
  std::optional<End> free_port(const Key& key, const Address& address);
  // By a hash, so that all shards agree.
  typename Pool<Address>::Count home_number(const Address& inside) const {
    return hash_key(inside.raw, 0) % pool_.size();
  }
  bool at_limit(const Host<Address>* host) const {
    return host != nullptr && host->entries >= behaviour_.host_limit;
  }
  const Host<Address>* host_of(const Address& address) const {
    return tracks_hosts() ? hosts.peek(address) : nullptr;
  }

  Behaviour behaviour_;
  Pool<Address> pool_;
  std::shared_ptr<const Forwards<Key>> forwards_ = std::make_shared<Forwards<Key>>();
  std::atomic<bool> forwards_changed_ = false;
  std::mutex forwards_mutex_;
  std::shared_ptr<const Forwards<Key>> next_forwards_;
  Keystream random_;
};

}  // namespace flowkeel::nat
