// Which shard a packet belongs to.
#include "tests/support/packets.hh"

#include <flowkeel/net/sharding.hh>

#include <gtest/gtest.h>

#include <set>

namespace flowkeel::test {
namespace {

TEST(Sharding, AServicesClientsSpreadAndStayPutWhenItsPortChanges) {
  Sharding sharding(4);
  ASSERT_EQ(sharding.add_services(" 80\n8080-8089 "), "");
  Ipv4 host = address("198.18.1.1");
  std::set<unsigned> served;
  std::set<unsigned> others;
  for (uint16_t port = 40000; port < 40100; port += 2) {
    End client{address("198.18.2.1"), port};
    unsigned shard = sharding.of_packet(udp_packet(client, {host, 80}), Direction::kReverse);
    EXPECT_EQ(sharding.of_packet(udp_packet(client, {host, 8089}), Direction::kReverse), shard);
    EXPECT_EQ(sharding.of_packet(udp_packet({host, 8089}, client), Direction::kForward), shard);
    served.insert(shard);
    others.insert(sharding.of_packet(udp_packet(client, {host, 8090}), Direction::kReverse));
  }
  EXPECT_EQ(served.size(), 4);
  EXPECT_EQ(others, std::set{shard_of_port(Be16::of(8090), 4)});
  EXPECT_TRUE(sharding.interchangeable(Be16::of(80), Be16::of(8080)));
  EXPECT_TRUE(sharding.interchangeable(Be16::of(22), Be16::of(22)));
  EXPECT_FALSE(sharding.interchangeable(Be16::of(80), Be16::of(8090)));
}

TEST(Sharding, NamesTheWordThatIsNoPort) {
  for (std::string word : {"0", "65536", "9-8", "http"})
    EXPECT_EQ(Sharding().add_services("80 " + word), word);
}

}  // namespace
}  // namespace flowkeel::test
