// Alerts in EVE, Suricata's JSON: a line for each.
#pragma once

#include <flowkeel/dpi/tokens/messages.hh>

#include <deque>

namespace flowkeel::dpi {

struct Description {
  uint32_t sid = 0;
  uint32_t gid = 1;
  uint32_t rev = 0;
  uint32_t severity = 3;
  std::string signature{};
  std::string category{};
};

// By the number that an alert has, which is not the rule's own if the provider may not know that.
class Descriptions {
 public:
  Descriptions() = default;
  explicit Descriptions(const nlohmann::json& body);

  Description of(uint32_t sid) const;

 private:
  std::map<uint32_t, Description> known_;
};

class EveLog {
 public:
  struct Record {
    uint64_t microseconds;  // Unix time
    uint64_t flow;
    Side side;
    bool blocked;
    const FlowKey6* key;  // as the offending side sends; null at a provider
  };

  EveLog() = default;
  EveLog(const EveLog&) = delete;
  EveLog& operator=(const EveLog&) = delete;
  ~EveLog();

  // Until then, only recent() has the lines. Throws Error.
  void open(const std::string& path);
  void write(const Record& record, const Description& rule);
  std::string recent() const;

  uint64_t count = 0;
  uint64_t unwritten = 0;

 private:
  void append(const std::string& line);

  std::string path_;
  int file_ = -1;
  std::deque<std::string> recent_;
};

}  // namespace flowkeel::dpi
