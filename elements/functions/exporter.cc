#include "elements/functions/exporter.hh"

#include "elements/common/listelement.hh"

#include <click/error.hh>

namespace flowkeel {
namespace {

constexpr int kMostCollectors = 8;
// Some 25 system calls, between two rounds of packets.
constexpr size_t kRecordsATurn = 512;

}  // namespace

Args& Exporter::Settings::read(Args& args) {
  return args.read_all("COLLECTOR", AnyArg(), collectors)
      .read("DOMAIN", domain)
      .read("EXPORT_MTU", BoundedIntArg(576U, 9000U), mtu)
      .read("TEMPLATE_INTERVAL", TimeoutArg(), template_interval);
}

Exporter::Exporter(State& state, std::span<const ipfix::Template> templates)
    : _state(state), _templates(templates), _timer(on_timer, this) {}

void Exporter::declare(ipfix::Outbox& outbox, unsigned shard) {
  _state.declare("outbox", outbox, shard);
  _outboxes.push_back(&outbox);
}

int Exporter::apply(const Settings& settings, ErrorHandler* errh) {
  if (settings.collectors.size() > kMostCollectors)
    return errh->error("COLLECTOR: at most %d are allowed", kMostCollectors);
  std::lock_guard lock(_mutex);
  decltype(_collectors) collectors;
  for (const String& text : settings.collectors) {
    auto collector = std::make_shared<ipfix::Collector>(_templates);
    if (std::string fault = collector->open(view(text)); !fault.empty())
      return errh->error("COLLECTOR %s: %s", text.c_str(), fault.c_str());
    auto same = [&](const auto& other) { return other->name() == collector->name(); };
    if (std::ranges::any_of(collectors, same)) return errh->error("COLLECTOR %s: given twice", text.c_str());
    auto known = std::ranges::find_if(_collectors, same);
    collectors.push_back(known == _collectors.end() ? collector : *known);
  }
  _collectors = std::move(collectors);
  for (const auto& collector : _collectors) {
    collector->session.configure(
        {settings.domain, settings.mtu - collector->overhead(), settings.template_interval});
  }
  for (ipfix::Outbox* outbox : _outboxes) outbox->set_open(!_collectors.empty());
  return 0;
}

void Exporter::initialize(Element* element) {
  _timer.initialize(element);
  _timer.schedule_after_msec(1);
}

// A node that has handed over still sends what was safe by then.
bool Exporter::send(bool announces) {
  std::lock_guard lock(_mutex);
  if (_collectors.empty()) return false;
  size_t share = kRecordsATurn / _collectors.size();
  _records.clear();
  for (ipfix::Outbox* outbox : _outboxes) outbox->take(_records, share - _records.size());
  std::rotate(_outboxes.begin(), _outboxes.begin() + 1, _outboxes.end());
  if (_records.empty() && !announces) return false;
  uint64_t now = wall_clock();
  for (const auto& collector : _collectors) collector->session.send(_records, now);
  return _records.size() == share;
}

void Exporter::flush() {
  while (send(false)) {
  }
}

void Exporter::on_timer(Timer* timer, void* exporter) {
  auto& self = *static_cast<Exporter*>(exporter);
  bool more = self.send(self._state.active());
  timer->schedule_after_msec(more ? 1 : self._outboxes[0]->is_open() ? 10 : 200);
}

std::string Exporter::report() const {
  std::lock_guard lock(_mutex);
  uint64_t waiting = 0;
  uint64_t overflows = 0;
  for (const ipfix::Outbox* outbox : _outboxes) {
    waiting += outbox->size();
    overflows += outbox->overflows();
  }
  std::string list;
  for (const auto& collector : _collectors) {
    const ipfix::Session::Counts& counts = collector->session.counts();
    const char* error = collector->last_error();
    list += std::string(list.empty() ? "" : ",") + R"({"address":")" + collector->name() +
            R"(","messages":)" + std::to_string(counts.messages) + R"(,"records":)" +
            std::to_string(counts.records) + R"(,"lost":)" + std::to_string(counts.lost) + R"(,"error":)" +
            (error != nullptr ? '"' + std::string(error) + '"' : "null") + "}";
  }
  return R"({"waiting":)" + std::to_string(waiting) + R"(,"overflows":)" + std::to_string(overflows) +
         R"(,"collectors":[)" + list + "]}";
}

}  // namespace flowkeel
