// The base of elements that are written on the flow layer. docs/tcp-flows.md is the manual.
#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/tcp/tracker.hh>

namespace flowkeel {

class TrackingElement : public FunctionElement {
 public:
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 protected:
  // Reads the element's own keywords from `args`, without completing it. It defines events, and may declare more
  // state and change `_settings`, which the layer's keywords then override.
  virtual int set_up(Args& args, ErrorHandler* errh) = 0;
  virtual std::unique_ptr<tcp::Tracker> make_tracker() = 0;

  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t part, int port, std::span<Work> batch) override;
  void receive(int port, Packet* first) override;
  // Emits what the handlers have sent.
  void send_made();

  tcp::Settings _settings;
  tcp::Events _events;
  uint64_t _memory = 64 << 20;
  std::vector<std::unique_ptr<tcp::Tracker>> _trackers;

 private:
  int read_keywords(Args& args, ErrorHandler* errh);
  template <auto Get>
  std::string total() const;
};

// `Context` is state of which each connection has one.
template <class Context = uint8_t>
class FlowElement : public TrackingElement {
 protected:
  using Stream = tcp::Stream;

  // There is none for kOrphan and kRaw.
  static Context& context(Stream& stream) { return *static_cast<Context*>(stream.context()); }

  tcp::Event define(tcp::Event base, tcp::Events::Filter filter) {
    return _events.define(base, std::move(filter));
  }
  tcp::Subscription on(tcp::Event event, tcp::Events::Handler handler) {
    return _events.on(event, std::move(handler));
  }
  tcp::Subscription offer(tcp::Event event, tcp::Events::Handler handler) {
    return _events.offer(event, std::move(handler));
  }

  // For the element's read handlers: calls visit(connection, context) for each connection.
  template <class Visit>
  void for_each_connection(Visit visit) const {
    _state.at_rest([&] {
      for (const auto& tracker : _trackers)
        static_cast<const tcp::TrackerOf<Context>&>(*tracker).for_each(visit);
    });
  }

 private:
  std::unique_ptr<tcp::Tracker> make_tracker() override {
    return std::make_unique<tcp::TrackerOf<Context>>(_settings, _events);
  }
};

}  // namespace flowkeel
