// The runs of `flowkeel bench dpi`. Each prints a JSON object.
#include "tools/dpi/job.hh"

#include <flowkeel/dpi/detect/service.hh>
#include <flowkeel/dpi/gateway/inspector.hh>

#include <chrono>
#include <iostream>

namespace flowkeel::dpi::tool {
namespace {

constexpr size_t kSegmentSize = 1400;
constexpr uint32_t kFirstClient = 0xc6120000, kServerAddress = 0xc613ff01;

// Adds up the nanoseconds of the calls that it is given.
struct Clock {
  template <class Work>
  void time(Work work) {
    const auto began = std::chrono::steady_clock::now();
    work();
    nanoseconds += (std::chrono::steady_clock::now() - began).count();
  }

  uint64_t nanoseconds = 0;
};

// Both ends of connection `number`, on which the server does all the talking.
struct Download {
  explicit Download(uint32_t number)
      : key(mapped(FlowKey::of(Ipv4::of(kFirstClient + number / 4), Be16::of(5000 + number % 4),
                               Ipv4::of(kServerAddress), Be16::of(80), ip::kTcp))) {}

  void open(tcp::Tracker& tracker) const {
    edge::Datagram syn = tcp::make_segment({key, 0, 0, UINT16_MAX, tcp::kSyn});
    edge::Datagram answer = tcp::make_segment({key.reversed(), 0, 1, UINT16_MAX, tcp::kSyn | tcp::kAck});
    edge::Datagram last = acknowledgment(0);
    tracker.take(Direction::kForward, syn);
    tracker.take(Direction::kReverse, answer);
    tracker.take(Direction::kForward, last);
  }
  edge::Datagram data(uint32_t offset, Bytes bytes) const {
    return tcp::make_segment({key.reversed(), 1 + offset, 1, UINT16_MAX, tcp::kAck}, bytes);
  }
  edge::Datagram acknowledgment(uint32_t offset) const {
    return tcp::make_segment({key, 1, 1 + offset, UINT16_MAX, tcp::kAck});
  }

  FlowKey6 key;
};

// A binary tree of events under kNewData. Each filter looks at one bit of the segment, so a segment goes down one branch.
std::vector<tcp::Subscription> grow_tree(tcp::Events& events, size_t size, uint64_t& calls) {
  std::vector<tcp::Event> nodes = {tcp::kNewData};
  std::vector<tcp::Subscription> subscriptions;
  for (size_t number = 2; subscriptions.size() < size; number++) {
    const unsigned level = std::bit_width(number) - 2;
    nodes.push_back(events.define(nodes[number / 2 - 1], [level, bit = number % 2](tcp::Stream& stream) {
      return (stream.segment().payload[0] >> level & 1) == bit;
    }));
    subscriptions.push_back(events.offer(nodes.back(), [&calls](tcp::Stream&) { calls++; }));
  }
  return subscriptions;
}

}  // namespace

void time_tokens(const Options& options) {
  const std::string text = contents_of(options.text("text"));
  const std::shared_ptr<const Profile> profile = Profile::of(document_in(options.text("gateway"), "gateway"));
  ByteQueue out;
  Encoder encoder(profile->format, RuleKeys(random_block(), profile->id), random_block(), out,
                  options.flag("reference") ? KeyedBlocks::Engine::kOpenSsl : KeyedBlocks::fastest());
  Cursor cursor{0, kServer, profile->all_wants(kServer)};
  encoder.open(cursor);
  Clock clock;
  for (size_t at = 0; at < text.size(); at += kSegmentSize) {
    const Entry entry{Entry::kData, Buffer::kPayload, false, at, text.substr(at, kSegmentSize)};
    clock.time([&] { encoder.put(cursor, entry); });
    out.drop(out.size());
  }
  std::cout << nlohmann::json{{"tokens", encoder.tokens}, {"nanoseconds", clock.nanoseconds}};
}

void time_inspection(const Options& options) {
  const std::string text = contents_of(options.text("text"));
  tcp::Settings settings;
  settings.enforce = settings.checksums = true;
  tcp::Events events;
  Inspector inspector(events);
  Inspector::Tracker tracker(settings, events);
  State state;
  tracker.declare([&](const char* name, Object& object) { state.declare(name, object); });
  if (!tracker.allocate(1024, 16 << 20)) throw std::bad_alloc();
  inspector.attach(tracker);
  const Ipv6 detector = *parse_ipv6("fc00::2");
  inspector.install({*parse_ipv6("fc00::1"), detector, 1420}, privacy::Keys::read(options.text("key")),
                    Profile::of(document_in(options.text("gateway"), "gateway")));
  Service service;
  service.install({detector, 1420}, Rules::of(document_in(options.text("detector"), "detector")));

  Clock gateway;
  Clock provider;
  const Download download(0);
  download.open(tracker);
  size_t released = 0;
  for (size_t at = 0; at < text.size();) {
    for (size_t burst = 0; burst < 8 && at < text.size(); burst++, at += kSegmentSize) {
      edge::Datagram packet = download.data(at, bytes_of(std::string_view(text).substr(at, kSegmentSize)));
      gateway.time([&] { tracker.take(Direction::kReverse, packet); });
    }
    for (gateway.time([&] { inspector.flush(); }); !inspector.datagrams.empty();) {
      std::vector<edge::Datagram> answers;
      provider.time([&] {
        for (const edge::Datagram& datagram : inspector.datagrams) service.take(datagram, 0, 0);
        service.flush(0, answers);
      });
      gateway.time([&] {
        inspector.datagrams.clear();
        for (const edge::Datagram& answer : answers) inspector.take_channel(answer);
        inspector.flush();
      });
    }
    for (const auto& made : std::exchange(tracker.outbox, {}))
      released += made.packet.size() - ip::kSize - tcp::kSize;
    edge::Datagram acknowledgment = download.acknowledgment(released);
    gateway.time([&] { tracker.take(Direction::kForward, acknowledgment); });
  }
  std::cout << nlohmann::json{{"released", released},
                              {"tokens", service.counters.tokens},
                              {"alerts", inspector.reporter.eve.count},
                              {"channel_bytes", inspector.counters.channel_bytes},
                              {"gateway_nanoseconds", gateway.nanoseconds},
                              {"detector_nanoseconds", provider.nanoseconds}};
}

void time_events(const Options& options) {
  const std::string text = contents_of(options.text("text"));
  const size_t flows = options.number("flows");
  tcp::Settings settings;
  settings.history = 0;
  tcp::Events events;
  uint64_t calls = 0;
  uint64_t found = 0;
  uint64_t bytes = 0;
  const std::vector<tcp::Subscription> tree = grow_tree(events, options.number("events"), calls);
  events.on(tcp::kStart, [&](tcp::Stream& stream) {
    for (tcp::Subscription subscription : tree) stream.subscribe(subscription);
  });
  events.on(tcp::kNewData, [&](tcp::Stream& stream) {
    std::array<uint8_t, kSegmentSize> block;
    const size_t size = stream.read(stream.side(), block);
    bytes += size;
    found += memmem(block.data(), size, "needle", 6) != nullptr ? 1 : 0;
  });
  tcp::TrackerOf<uint8_t> tracker(settings, events);
  State state;
  tracker.declare([&](const char* name, Object& object) { state.declare(name, object); });
  if (!tracker.allocate(flows, (flows + 8 * kBatch) * tcp::Buffers::kBlockSize)) throw std::bad_alloc();
  for (size_t number = 0; number < flows; number++) Download(number).open(tracker);

  Clock clock;
  auto run = [&](Direction port, std::vector<edge::Datagram>& packets) {
    std::array<Work, kBatch> batch;
    for (size_t i = 0; i < packets.size(); i++)
      std::tie(batch[i].ip, batch[i].size) = std::pair(packets[i].data(), packets[i].size());
    clock.time([&] {
      tracker.foresee({batch.data(), packets.size()});
      for (edge::Datagram& packet : packets) tracker.take(port, packet);
    });
  };
  size_t segments = 0;
  for (size_t round = 0; round < options.number("rounds"); round++) {
    for (size_t first = 0; first < flows; first += kBatch) {
      std::vector<edge::Datagram> data;
      std::vector<edge::Datagram> acknowledgments;
      for (size_t turn = first; turn < std::min(first + kBatch, flows); turn++, segments++) {
        // A prime stride, so that connections do not come in the order of their entries.
        const Download download(turn * 1'000'003 % flows);
        data.push_back(
            download.data(round * kSegmentSize,
                          bytes_of(text).subspan(segments % (text.size() - kSegmentSize), kSegmentSize)));
        acknowledgments.push_back(download.acknowledgment((round + 1) * kSegmentSize));
      }
      run(Direction::kReverse, data);
      run(Direction::kForward, acknowledgments);
    }
  }
  std::cout << nlohmann::json{{"segments", segments},
                              {"bytes", bytes},
                              {"calls", calls},
                              {"found", found},
                              {"flows", tracker.size()},
                              {"event_sets", tracker.plans()},
                              {"nanoseconds", clock.nanoseconds}};
}

}  // namespace flowkeel::dpi::tool
