// The jobs of a rule exchange. A file of circuits is a heading line, the garbler's parts, and their SHA-256.
#include "tools/dpi/job.hh"

#include <flowkeel/dpi/exchange/garbling.hh>
#include <flowkeel/dpi/gateway/inspector.hh>

#include <fstream>
#include <iostream>

namespace flowkeel::dpi::tool {
namespace {

std::string circuits_heading(const Document& rules) {
  return "flowkeel-ids circuits 1 " + rules.body.at("id").get<std::string>() + "\n";
}

}  // namespace

void check_regexes(const Options&) {
  nlohmann::json faults = nlohmann::json::array();
  for (const auto& regex : nlohmann::json::parse(std::cin)) {
    try {
      const Regex compiled(from_hex(regex.at(0).get<std::string>()), regex.at(1).get<std::string>());
      faults.push_back("");
    } catch (const Error& error) {
      faults.push_back(error.what());
    }
  }
  std::cout << faults;
}

void make_choices(const Options& options) {
  std::cout << Evaluator(document_in(options.text("secret"), "secret")).choices();
}

void garble(const Options& options) {
  const Signer signer = signer_in(options.text("signer"));
  const Document offer = document_in(options.text("offer"), "offer", &signer);
  Garbler garbler(offer, token_key_of(privacy::Keys::read(options.text("key"))), random_block());
  const std::string path = options.text("output");
  const std::string draft = path + ".new";
  std::ofstream file(draft, std::ios::binary);
  Digest digest;
  file << circuits_heading(offer);
  for (std::vector<uint8_t> part; file && !(part = garbler.next()).empty();) {
    digest.add(part);
    file << text_of(part);
  }
  file << digest.finish() << std::flush;
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const std::string cause = strerror(errno);
  std::remove(draft.c_str());
  throw Failure("cannot write " + path + ": " + cause);
}

void evaluate(const Options& options) {
  const Document secret = document_in(options.text("secret"), "secret");
  const std::string path = options.text("circuits");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot read " + path + ": " + strerror(errno));
  auto read = [&](size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(file.read(bytes.data(), size).gcount());
    return bytes;
  };
  const std::string heading = circuits_heading(secret);
  if (read(heading.size()) != heading) throw Error(path + " does not hold the circuits for these rules");
  Evaluator evaluator(secret);
  Digest digest;
  for (std::string part;
       evaluator.next_size() != 0 && (part = read(evaluator.next_size())).size() == evaluator.next_size();) {
    digest.add(bytes_of(part));
    evaluator.take(bytes_of(part));
  }
  if (evaluator.next_size() != 0 || read(33) != digest.finish())
    throw Error(path + " has been altered or damaged");
  const std::shared_ptr<const Rules> rules = evaluator.rules();
  std::cout.write(reinterpret_cast<const char*>(&rules->check), sizeof(Block));
  std::cout.write(reinterpret_cast<const char*>(rules->keys.data()), rules->keys.size() * sizeof(Block));
}

}  // namespace flowkeel::dpi::tool
