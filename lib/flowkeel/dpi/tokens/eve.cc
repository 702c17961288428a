#include <flowkeel/dpi/tokens/eve.hh>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

namespace flowkeel::dpi {
namespace {

constexpr size_t kRecentAlerts = 256;
constexpr off_t kLargestLog = 256 << 20;

int open_log(const std::string& path) {
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);
}

}  // namespace

Descriptions::Descriptions(const nlohmann::json& body) {
  for (const auto& each : body.at("descriptions")) {
    known_[each.at("number")] = {each.at("sid"),      each.at("gid"),       each.at("rev"),
                                 each.at("severity"), each.at("signature"), each.at("category")};
  }
}

Description Descriptions::of(uint32_t sid) const {
  auto found = known_.find(sid);
  return found == known_.end() ? Description{sid} : found->second;
}

EveLog::~EveLog() {
  if (file_ >= 0) close(file_);
}

void EveLog::open(const std::string& path) {
  const int file = open_log(path);
  if (file < 0) throw Error(path + ": " + strerror(errno));
  if (file_ >= 0) close(file_);
  file_ = file;
  path_ = path;
}

// A file that logrotate has moved is made anew.
void EveLog::append(const std::string& line) {
  struct stat status = {};
  bool gone = stat(path_.c_str(), &status) != 0;
  if (!gone && S_ISREG(status.st_mode) && status.st_size > kLargestLog)
    gone = rename(path_.c_str(), (path_ + ".1").c_str()) == 0;
  struct stat own = {};
  if (gone || fstat(file_, &own) != 0 || own.st_ino != status.st_ino) {
    if (const int file = open_log(path_); file >= 0) close(std::exchange(file_, file));
  }
  if (::write(file_, line.data(), line.size()) != static_cast<ssize_t>(line.size())) unwritten++;
}

void EveLog::write(const Record& record, const Description& rule) {
  nlohmann::ordered_json event;
  event["timestamp"] =
      fmt::format("{:%FT%T}.{:06}+0000", fmt::gmtime(static_cast<time_t>(record.microseconds / 1'000'000)),
                  record.microseconds % 1'000'000);
  event["flow_id"] = record.flow;
  event["event_type"] = "alert";
  if (const FlowKey6* key = record.key) {
    event["src_ip"] = tcp::host_text(key->source());
    event["src_port"] = key->source_port().value();
    event["dest_ip"] = tcp::host_text(key->destination());
    event["dest_port"] = key->destination_port().value();
  }
  event["proto"] = "TCP";
  event["direction"] = record.side == kClient ? "to_server" : "to_client";
  event["alert"] = {{"action", record.blocked ? "blocked" : "allowed"},
                    {"gid", rule.gid},
                    {"signature_id", rule.sid},
                    {"rev", rule.rev},
                    {"signature", rule.signature},
                    {"category", rule.category},
                    {"severity", rule.severity}};
  if (recent_.size() == kRecentAlerts) recent_.pop_front();
  recent_.push_back(event.dump() + "\n");
  count++;
  if (file_ >= 0) append(recent_.back());
}

std::string EveLog::recent() const {
  std::string text;
  for (const std::string& line : recent_) text += line;
  return text;
}

}  // namespace flowkeel::dpi
