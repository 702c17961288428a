#include <flowkeel/dpi/exchange/transfer.hh>
#include <flowkeel/dpi/tokens/cipher.hh>

#include <openssl/ec.h>
#include <openssl/obj_mac.h>
#include <openssl/sha.h>

namespace flowkeel::dpi {
namespace {

using CurvePoint = std::unique_ptr<EC_POINT, decltype(&EC_POINT_clear_free)>;
using Scalar = std::unique_ptr<BIGNUM, decltype(&BN_clear_free)>;

void require_curve(bool worked) {
  if (!worked) throw Error("OpenSSL's P-256 failed");
}

// The curve, and a party's secret numbers.
class Curve {
 public:
  explicit Curve(Block seed) : secrets_(aes_with(seed)) {
    require_curve(group_ && context_);
    // The constant is the first hash of this text and a counter that is a point.
    for (uint8_t counter = 0; !constant; counter++) {
      const std::string text = "flowkeel oblivious transfer " + std::to_string(counter);
      Point bytes = {2};
      SHA256(bytes_of(text).data(), text.size(), &bytes[1]);
      constant = try_decode(bytes);
    }
  }

  // With 128 bits to spare, so that the reduction leaves no bias.
  Scalar secret(uint64_t number) const {
    std::array<Block, 3> blocks = {Block{number} << 64, Block{number} << 64 | 1, Block{number} << 64 | 2};
    secrets_.encrypt(blocks);
    Scalar scalar(BN_bin2bn(reinterpret_cast<const uint8_t*>(blocks.data()), sizeof blocks, nullptr),
                  BN_clear_free);
    require_curve(scalar && BN_nnmod(scalar.get(), scalar.get(), EC_GROUP_get0_order(group_.get()),
                                     context_.get()) == 1);
    return scalar;
  }

  // Of the generator, if `base` is null.
  CurvePoint multiple(const EC_POINT* base, const Scalar& scalar) const {
    CurvePoint result = fresh();
    require_curve(EC_POINT_mul(group_.get(), result.get(), base != nullptr ? nullptr : scalar.get(), base,
                               base != nullptr ? scalar.get() : nullptr, context_.get()) == 1);
    return result;
  }

  CurvePoint minus(const CurvePoint& one, CurvePoint other) const {
    require_curve(EC_POINT_invert(group_.get(), other.get(), context_.get()) == 1 &&
                  EC_POINT_add(group_.get(), other.get(), one.get(), other.get(), context_.get()) == 1);
    return other;
  }

  Point encode(const CurvePoint& point) const {
    Point bytes{};
    require_curve(EC_POINT_point2oct(group_.get(), point.get(), POINT_CONVERSION_COMPRESSED, bytes.data(),
                                     bytes.size(), context_.get()) != 0);
    return bytes;
  }

  CurvePoint decode(const Point& bytes) const {
    CurvePoint point = try_decode(bytes);
    if (!point) throw Error("a message of the oblivious transfer is not a point of the curve");
    return point;
  }

  Block pad(uint64_t number, const CurvePoint& point) const {
    std::array<uint8_t, kPointSize + sizeof number> input;
    store(input.data(), encode(point));
    store(&input[kPointSize], number);
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest;
    SHA256(input.data(), input.size(), digest.data());
    return load<Block>(digest.data());
  }

  CurvePoint constant{nullptr, EC_POINT_clear_free};

 private:
  CurvePoint fresh() const {
    CurvePoint point(EC_POINT_new(group_.get()), EC_POINT_clear_free);
    require_curve(point != nullptr);
    return point;
  }

  CurvePoint try_decode(const Point& bytes) const {
    CurvePoint point = fresh();
    if (EC_POINT_oct2point(group_.get(), point.get(), bytes.data(), bytes.size(), context_.get()) != 1)
      point.reset();
    return point;
  }

  std::shared_ptr<EC_GROUP> group_{EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1), EC_GROUP_free};
  std::shared_ptr<BN_CTX> context_{BN_CTX_new(), BN_CTX_free};
  Aes secrets_;
};

}  // namespace

struct Chooser::Parts {
  explicit Parts(Block seed) : curve(seed) {}

  Curve curve;
  CurvePoint greeting{nullptr, EC_POINT_clear_free};
};

Chooser::Chooser(Block seed) : parts_(std::make_unique<Parts>(seed)) {}
Chooser::~Chooser() = default;

Point Chooser::choose(uint64_t number, bool bit) const {
  const Curve& curve = parts_->curve;
  CurvePoint known = curve.multiple(nullptr, curve.secret(number));
  return curve.encode(bit ? curve.minus(curve.constant, std::move(known)) : std::move(known));
}

void Chooser::hear(const Point& greeting) { parts_->greeting = parts_->curve.decode(greeting); }

Block Chooser::pad(uint64_t number) const {
  const Curve& curve = parts_->curve;
  return curve.pad(number, curve.multiple(parts_->greeting.get(), curve.secret(number)));
}

struct Offerer::Parts {
  explicit Parts(Block seed) : curve(seed) {}

  Curve curve;
  Scalar secret = curve.secret(0);
  CurvePoint sum = curve.multiple(curve.constant.get(), secret);
};

Offerer::Offerer(Block seed) : parts_(std::make_unique<Parts>(seed)) {}
Offerer::~Offerer() = default;

Point Offerer::greeting() const {
  return parts_->curve.encode(parts_->curve.multiple(nullptr, parts_->secret));
}

std::array<Block, 2> Offerer::pads(uint64_t number, const Point& choice) const {
  const Curve& curve = parts_->curve;
  CurvePoint zero = curve.multiple(curve.decode(choice).get(), parts_->secret);
  const Block first = curve.pad(number, zero);
  return {first, curve.pad(number, curve.minus(parts_->sum, std::move(zero)))};
}

}  // namespace flowkeel::dpi
