#include <flowkeel/geo/messages.hh>

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <stdexcept>

namespace flowkeel::geo {

bool covers(const Vector& one, const Vector& other) {
  return std::ranges::equal(one, other, std::greater_equal());
}

Vector joined(Vector one, const Vector& other) {
  for (size_t seat = 0; seat < one.size(); seat++) one[seat] = std::max(one[seat], other[seat]);
  return one;
}

std::optional<Address> parse_address(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::optional<Ipv4> ip = parse_ipv4(text.substr(0, colon));
  const std::optional<uint64_t> port =
      parse_number(text.substr(std::min(colon + 1, text.size())), UINT16_MAX);
  if (!ip || !port || *port == 0) return std::nullopt;
  return Address{ip->raw, static_cast<uint16_t>(*port)};
}

uint8_t Roster::seat_of(uint64_t incarnation) const {
  const auto* found = std::ranges::find(members, incarnation, &Member::incarnation);
  return incarnation == 0 || found == members.end() ? Seat::kNone : found - members.begin();
}

std::vector<uint8_t> Status::encode() const {
  std::vector<uint8_t> bytes;
  append(bytes, head);
  for (uint8_t seat = 0; seat < Seat::kMost; seat++) {
    if (have[seat] == 0) continue;
    append(bytes, seat);
    append(bytes, std::array{start[seat], applied[seat], have[seat]});
  }
  append(bytes, Seat::kNone);
  for (const Range& gap : gaps) append(bytes, std::array{gap.first, gap.end});
  return bytes;
}

std::optional<Status> Status::decode(Reader in) {
  Status status;
  status.head = codec::read<Head>(in);
  for (uint8_t seat = 0; (seat = in.get<uint8_t>()) != Seat::kNone;) {
    if (!in.ok() || seat >= Seat::kMost) return std::nullopt;
    for (Vector* each : {&status.start, &status.applied, &status.have}) (*each)[seat] = in.get<Position>();
  }
  while (!in.empty() && status.gaps.size() < kMostGaps)
    status.gaps.push_back({in.get<Position>(), in.get<Position>()});
  return in.ok() ? std::optional(status) : std::nullopt;
}

struct Sealer::Context {
  std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac{EVP_MAC_fetch(nullptr, "SIPHASH", nullptr),
                                                        EVP_MAC_free};
  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> own{mac ? EVP_MAC_CTX_new(mac.get()) : nullptr,
                                                                EVP_MAC_CTX_free};
};

Sealer::Sealer(const Secret& secret) : secret_(secret), context_(std::make_unique<Context>()) {
  if (!context_->own) throw std::runtime_error("this OpenSSL has no SipHash, which sharing needs");
}

Sealer::~Sealer() = default;

std::array<uint8_t, Sealer::kTagSize> Sealer::tag_of(Bytes bytes) {
  std::array<uint8_t, kTagSize> tag{};
  EVP_MAC_CTX* context = context_->own.get();
  size_t size = 0;
  if (EVP_MAC_init(context, secret_.data(), secret_.size(), nullptr) != 1 ||
      EVP_MAC_update(context, bytes.data(), bytes.size()) != 1 ||
      EVP_MAC_final(context, tag.data(), &size, tag.size()) != 1) {
    store(tag.data(), random_seed());  // matches nothing
  }
  return tag;
}

void Sealer::seal(std::vector<uint8_t>& message) { append(message, tag_of(message)); }

Bytes Sealer::open(Bytes message) {
  if (message.size() <= kTagSize) return {};
  const Bytes text = message.first(message.size() - kTagSize);
  return CRYPTO_memcmp(tag_of(text).data(), message.last(kTagSize).data(), kTagSize) == 0 ? text : Bytes();
}

}  // namespace flowkeel::geo
