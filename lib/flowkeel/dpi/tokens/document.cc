#include <flowkeel/dpi/tokens/document.hh>

#include <openssl/pem.h>

namespace flowkeel::dpi {
namespace {

using PublicKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

std::string_view cut_at(std::string_view& text, char mark) {
  const std::string_view head = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace

Signer::Signer(std::string_view pem) {
  std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(pem.data(), pem.size()), BIO_free);
  PublicKey key(source ? PEM_read_bio_PUBKEY(source.get(), nullptr, nullptr, nullptr) : nullptr,
                EVP_PKEY_free);
  size_t size = key_.size();
  if (!key || EVP_PKEY_is_a(key.get(), "ED25519") != 1 ||
      EVP_PKEY_get_raw_public_key(key.get(), key_.data(), &size) != 1)
    throw Error("not an Ed25519 public key in PEM");
}

bool Signer::has_signed(Bytes message, Bytes signature) const {
  PublicKey key(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, key_.data(), key_.size()),
                EVP_PKEY_free);
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return key && context && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), signature.data(), signature.size(), message.data(),
                          message.size()) == 1;
}

Document Document::parse(std::string_view text, std::string_view kind, const Signer* signer) {
  std::string_view heading = cut_at(text, '\n');
  if (cut_at(heading, ' ') != "flowkeel-ids" || cut_at(heading, ' ') != kind)
    throw Error("not a file of the kind '" + std::string(kind) + "' from `flowkeel ids`");
  if (cut_at(heading, ' ') != "1") throw Error("the file has a format that only a later Flowkeel reads");
  const std::string digest = privacy::digest_of(text);
  if (cut_at(heading, ' ') != digest) throw Error("the file has been altered or damaged");
  if (signer != nullptr) {
    if (heading == "unsigned") throw Error("the rules are not signed");
    const std::string claim = "flowkeel-ids " + std::string(kind) + " 1 " + digest;
    if (!signer->has_signed(bytes_of(claim), bytes_of(from_hex(heading))))
      throw Error("the signature is wrong: the rules have been altered, or another generator signed them");
  }
  return guarded([&] { return Document{nlohmann::json::parse(cut_at(text, '\n')), std::string(text)}; });
}

size_t choice_of(const nlohmann::json& word, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, word.get<std::string>());
  if (found == words.end()) throw Error("this Flowkeel does not know " + word.dump());
  return found - words.begin();
}

}  // namespace flowkeel::dpi
