// What the jobs of flowkeel-dpi share.
#pragma once

#include <flowkeel/dpi/tokens/document.hh>

struct evp_md_ctx_st;

namespace flowkeel::dpi::tool {

// Not the user's fault, unlike Error.
class Failure : public std::runtime_error {
  using runtime_error::runtime_error;
};

// A JSON object, whose strings are in hexadecimal.
class Options {
 public:
  explicit Options(const char* json) : json_(nlohmann::json::parse(json)) {}

  std::string text(const char* name) const { return from_hex(json_.at(name).get<std::string>()); }
  size_t number(const char* name) const { return json_.at(name); }
  bool flag(const char* name) const { return json_.at(name); }

 private:
  nlohmann::json json_;
};

// These throw Error, with the file's name.
std::string contents_of(const std::string& path);
Signer signer_in(const std::string& path);
Document document_in(const std::string& path, std::string_view kind, const Signer* signer = nullptr);

// SHA-256 of many parts.
class Digest {
 public:
  Digest();
  void add(Bytes bytes);
  std::string finish();

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

// A line on standard error, from any thread.
void say(const std::string& line);

void check_regexes(const Options& options);
void make_choices(const Options& options);
void garble(const Options& options);
void evaluate(const Options& options);
void run_client(const Options& options);
void run_server(const Options& options);
void run_middlebox(const Options& options);
void time_tokens(const Options& options);
void time_inspection(const Options& options);
void time_events(const Options& options);

}  // namespace flowkeel::dpi::tool
