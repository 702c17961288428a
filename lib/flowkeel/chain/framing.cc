#include <flowkeel/chain/framing.hh>

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <stdexcept>

namespace flowkeel::chain {
namespace {

constexpr size_t kUdpAt = ether::kSize + ip::kSize;
constexpr size_t kPayloadAt = kUdpAt + udp::kSize;

}  // namespace

// SipHash-2-4: a keyed function made for short messages, which needs no nonce.
class Framing::Authenticator {
 public:
  explicit Authenticator(const FrameKey& key) : key_(key) {
    EVP_MAC* mac = EVP_MAC_fetch(nullptr, "SIPHASH", nullptr);
    if (mac != nullptr) context_.reset(EVP_MAC_CTX_new(mac));
    EVP_MAC_free(mac);
    size_t size = kAfter;
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_size_t(OSSL_MAC_PARAM_SIZE, &size),
                               OSSL_PARAM_construct_end()};
    if (!context_ || EVP_MAC_CTX_set_params(context_.get(), parameters) != 1) {
      throw std::runtime_error("this OpenSSL has no SipHash, which frame authentication needs");
    }
  }

  uint64_t tag(Bytes payload) {
    uint8_t out[kAfter];
    size_t size = 0;
    if (EVP_MAC_init(context_.get(), key_.data(), key_.size(), nullptr) != 1 ||
        EVP_MAC_update(context_.get(), payload.data(), payload.size()) != 1 ||
        EVP_MAC_final(context_.get(), out, &size, sizeof out) != 1) {
      return random_seed();  // matches nothing
    }
    return load<uint64_t>(out);
  }

 private:
  FrameKey key_;
  std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)> context_{nullptr, EVP_MAC_CTX_free};
};

Framing::Framing(Settings settings, Fabric& fabric)
    : settings_(std::move(settings)), fabric_(fabric), chain_(hash_text(settings_.chain)) {
  if (settings_.key) authenticator_ = std::make_unique<Authenticator>(*settings_.key);
}

Framing::~Framing() = default;

uint64_t Framing::check_value(Bytes payload) {
  return authenticator_ ? authenticator_->tag(payload) : hash_bytes(payload);
}

void Framing::send(std::span<uint8_t> frame, const Address& to, FrameHeader header) {
  Writer out(frame.data());
  out.put(to.ether);
  out.put(settings_.address.ether);
  out.put(ether::kIpv4);
  ip::write_header(&frame[ether::kSize], frame.size() - ether::kSize, ip::kUdp, settings_.address.ip, to.ip);

  out = Writer(&frame[kUdpAt]);
  out.put(Be16::of(settings_.port + settings_.shard));  // lets a NIC spread the shards over its queues
  out.put(Be16::of(settings_.port));
  out.put(Be16::of(frame.size() - kUdpAt));
  out.put(Be16{});  // no UDP checksum: the check value is stronger

  header.shard = settings_.shard;
  header.chain = chain_;
  header.epoch = epoch;
  header.from = settings_.incarnation;
  if (authenticator_) header.flags |= FrameHeader::kAuthenticated;
  codec::write(out, header);
  size_t end = frame.size() - kAfter;
  store(&frame[end], check_value(frame.first(end).subspan(kPayloadAt)));
  counters.sent++;
  fabric_.send_frame(frame);
}

uint8_t Framing::shard_of(Bytes frame) { return frame.size() > kBefore ? frame[kPayloadAt + 2] : 0; }

std::optional<Frame> Framing::open(Bytes frame) {
  // The fabric may carry other traffic, which is no fault.
  if (frame.size() < kPayloadAt || load<Mac>(frame.data()) != settings_.address.ether ||
      load<Be16>(&frame[ether::kType]) != ether::kIpv4) {
    return std::nullopt;
  }
  Bytes datagram = frame.subspan(ether::kSize);
  if (datagram[0] != 0x45 || datagram[ip::kProtocol] != ip::kUdp || ip::is_fragment(datagram.data()) ||
      load<Be16>(&frame[kUdpAt + 2]) != Be16::of(settings_.port)) {
    return std::nullopt;
  }

  size_t size = ip::length(datagram.data());
  if (size > datagram.size() || ether::kSize + size < kBefore + kAfter) {
    counters.malformed++;
    return std::nullopt;
  }
  size_t end = ether::kSize + size - kAfter;
  Bytes payload = frame.first(end).subspan(kPayloadAt);
  Reader in(payload);
  auto header = codec::read<FrameHeader>(in);
  if (header.version != kWireVersion || header.chain != chain_ || header.to != settings_.incarnation ||
      header.shard != settings_.shard) {
    counters.foreign++;
    return std::nullopt;
  }
  if (load<uint64_t>(&frame[end]) != check_value(payload)) {
    counters.bad_check++;
    return std::nullopt;
  }
  counters.received++;
  return Frame{
      header, {load<Mac>(&frame[ether::kSource]), load<Ipv4>(&datagram[ip::kSource])}, size, in.rest()};
}

}  // namespace flowkeel::chain
