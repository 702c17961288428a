// Listing, deleting and watching flows.
#include "tests/support/rig.hh"

#include <flowkeel/flows/browser.hh>

#include <nlohmann/json.hpp>

#include <set>

namespace flowkeel::test {
namespace {

using flows::Filter;
using nlohmann::json;

struct Plain {
  FlowKey flow;
  FlowKey key(unsigned) const { return flow; }
  void describe(auto& field) { field("flow", flow); }
};

// Flow n comes from 10.0.0.0 + n.
struct Shelf {
  explicit Shelf(uint32_t capacity) {
    for (Table<Plain>& table : tables) {
      EXPECT_TRUE(table.allocate(capacity, 1));
      state.declare("flows", table);
      browser.offer(0, table, [this](const Plain& plain, flows::Row& row) {
        described++;
        row.set_key(plain.flow);
      });
    }
  }
  static FlowKey key(uint32_t n) {
    return FlowKey::of(Ipv4::of(0x0a000000 + n), Be16::of(5000), kServer.host, Be16::of(n % 100), ip::kUdp);
  }
  void add(uint32_t n) { ASSERT_TRUE(tables[n % 2].insert({key(n)}, 1000)); }
  json events(const json& cursor, const Filter& filter = {}) {
    auto at = cursor.is_string() ? flows::parse_event_cursor(cursor.get<std::string>()) : std::nullopt;
    return json::parse(browser.events.read(filter, at, flows::wall_clock_ms()));
  }

  State state;
  std::array<Table<Plain>, 2> tables;
  flows::Browser browser{state};
  size_t described = 0;
};

Filter filter_of(const char* address, const char* port = nullptr) {
  Filter filter;
  EXPECT_TRUE(address == nullptr || filter.set_address(address));
  EXPECT_TRUE(port == nullptr || filter.set_port(port));
  return filter;
}

TEST(Flows, NoCallVisitsMoreThanItsShareHoweverLittleMatches) {
  constexpr uint32_t kFlows = 100'000;
  Shelf shelf(kFlows / 2);
  for (uint32_t n = 0; n < kFlows; n++) shelf.add(n);
  ASSERT_EQ(shelf.described, 0) << "nobody watches";
  for (bool deletes : {false, true}) {
    std::string out;
    uint32_t matched = 0;
    uint32_t visited = 0;
    for (std::optional<flows::Cursor> at = 0; at;) {
      shelf.described = 0;
      Filter one = filter_of("10.1.0.7");
      auto step = deletes ? *shelf.browser.erase(one, *at) : shelf.browser.list(one, *at, 1000, out);
      ASSERT_LE(step.visited, 4096);
      ASSERT_EQ(shelf.described, step.visited);
      visited += step.visited;
      matched += step.matched;
      at = step.next;
    }
    EXPECT_EQ(visited, kFlows);
    EXPECT_EQ(matched, 1);
  }
  EXPECT_EQ(shelf.tables[0].size() + shelf.tables[1].size(), kFlows - 1);
  EXPECT_EQ(shelf.tables[1].peek(Shelf::key(0x10007)), nullptr);
}

TEST(Flows, AWalkMeetsEachLastingFlowOnceWhileOthersComeAndGo) {
  Shelf shelf(4000);
  for (uint32_t n = 0; n < 3000; n++) shelf.add(n);
  std::multiset<std::string> met;
  uint32_t turn = 0;
  for (std::optional<flows::Cursor> at = 0; at; turn++) {
    std::string out;
    auto step = shelf.browser.list({}, *at, 100'000, out);
    ASSERT_LE(step.matched, 256);
    for (const json& row : json::parse("[" + out + "]"))
      met.insert(row["inside"]["address"].get<std::string>());
    at = step.next;
    shelf.tables[0].erase(shelf.tables[0].look_up(Shelf::key(2 * turn)));
    shelf.add(5000 + turn);
  }
  for (uint32_t n = 2 * turn; n < 3000; n++) ASSERT_EQ(met.count(to_string(Shelf::key(n).source())), 1) << n;
}

TEST(Flows, FiltersLookAtEveryEndAndKeepTheVersionsApart) {
  flows::Row four;
  four.set_key(key_of(kClient, kServer, ip::kTcp));
  four.translated = {kPublic, Be16::of(40000)};
  flows::Row six;
  six.set_key(FlowKey6::of(*parse_ipv6("fd00:1::1"), {}, *parse_ipv6("fd00:2::1"), Be16::of(80), ip6::kIcmp));
  auto which = [&](const Filter& filter) {
    return std::string(filter.matches(four) ? "4" : "") + (filter.matches(six) ? "6" : "");
  };
  EXPECT_EQ(which(filter_of("198.18.2.254")), "4");
  EXPECT_EQ(which(filter_of("0.0.0.0/0")), "4");
  EXPECT_EQ(which(filter_of("::/0")), "6");
  EXPECT_EQ(which(filter_of("fd00:2::/64", "80")), "6");
  EXPECT_EQ(which(filter_of("198.18.3.0/24", "80")), "");
  EXPECT_EQ(which(filter_of(nullptr, "80")), "46");
  EXPECT_EQ(which(filter_of(nullptr, "39000-41000")), "4");
  Filter filter;
  EXPECT_TRUE(filter.set_protocol("icmpv6"));
  EXPECT_EQ(which(filter), "6");
  EXPECT_FALSE(filter.set_protocol("256") || filter.set_address("10.0.0.0/33") || filter.set_port("9-1"));
}

TEST(Flows, ADeletionIsLoggedAndSettlesWhenItIsCommitted) {
  Shelf shelf(16);
  Mirror mirror;
  Table<Plain> copy;
  ASSERT_TRUE(copy.allocate(16));
  mirror.head.add("flows", shelf.tables[0]);
  mirror.replica.add("flows", copy);
  for (uint32_t n : {0, 2, 4}) shelf.add(n);
  ASSERT_TRUE(mirror.replicate());
  EXPECT_EQ(shelf.browser.erase(filter_of(nullptr, "2-4"), 0)->matched, 2);
  EXPECT_FALSE(shelf.browser.settled());
  ASSERT_TRUE(mirror.replicate());
  EXPECT_TRUE(shelf.browser.settled());
  EXPECT_EQ(copy.size(), 1);
  mirror.head.set_mode(Partition::Mode::kDormant);
  EXPECT_FALSE(shelf.browser.erase({}, 0));
}

TEST(Flows, WatchersSeeBeginningsAndEndsAndAreToldOfGaps) {
  Shelf shelf(20'000);
  shelf.add(0);
  json start = shelf.events(nullptr);
  EXPECT_EQ(start["events"].size(), 0);
  shelf.add(1);
  shelf.browser.erase(filter_of("10.0.0.0"), 0);
  shelf.state.set_time(2000);
  shelf.state.expire();
  json news = shelf.events(start["next"]);
  std::string story;
  for (const json& event : news["events"])
    story += event["event"].get<std::string>() + " " + event["inside"]["address"].get<std::string>() + ";";
  EXPECT_EQ(story, "begin 10.0.0.1;delete 10.0.0.0;end 10.0.0.1;");
  EXPECT_EQ(shelf.events(start["next"])["events"], news["events"]) << "for a second watcher";

  for (uint32_t n = 0; n < flows::EventRing::kCapacity + 5; n++) shelf.add(n);
  json late = shelf.events(news["next"], filter_of("10.0.0.0/29"));
  EXPECT_EQ(late["lost"], 5);
  EXPECT_EQ(late["events"].size(), 3);
  EXPECT_EQ(late["more"], true);
  EXPECT_EQ(late["interrupted"], false);

  shelf.browser.events.add({}, Turnover::kInserted, flows::wall_clock_ms() + 11'000);
  EXPECT_FALSE(shelf.browser.events.watched());
  EXPECT_EQ(shelf.events(late["next"])["interrupted"], true);
}

}  // namespace
}  // namespace flowkeel::test
