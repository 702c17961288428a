// Spools, and reliable streams over a bad link.
#include "tests/support/random.hh"

#include <flowkeel/rollback/stream.hh>

#include <gtest/gtest.h>

namespace flowkeel::rollback {
namespace {

using test::Buffer;

Buffer spooled(const Spool& spool) {
  Buffer all;
  while (all.size() < spool.size()) {
    Bytes run = spool.run_at(spool.begin() + all.size());
    all.insert(all.end(), run.begin(), run.end());
  }
  return all;
}

TEST(Spool, AgreesWithAVectorHoweverItIsTrimmed) {
  test::Random random(1);
  Spool spool;
  Buffer model;
  for (int step = 0; step < 400; step++) {
    size_t cut = random.below(model.size() + 1);
    if (uint32_t choice = random.below(8); choice == 0) {
      spool.drop_before(spool.begin() + cut);
      model.erase(model.begin(), model.begin() + cut);
    } else if (choice == 1) {
      spool.drop_from(spool.begin() + cut);
      model.resize(cut);
    } else {
      Buffer run = random.bytes(1 + random.below(random.below(20) == 0 ? 200'000 : 20'000));
      spool.append(run);
      ASSERT_EQ(spool.run_at(spool.end() - run.size()).size(), run.size());
      model.insert(model.end(), run.begin(), run.end());
    }
    ASSERT_EQ(spooled(spool), model) << step;
  }
}

TEST(Spool, NeverMovesWhatItHolds) {
  Spool spool;
  spool.append(Buffer(10));
  const uint8_t* kept = spool.extend(10);
  for (int i = 0; i < 100; i++) spool.append(Buffer(50'000));
  spool.drop_before(10);
  EXPECT_EQ(spool.run_at(10).data(), kept);
}

// A link whose messages the test delivers.
class Wire : chain::Fabric {
 public:
  template <class Message>
  std::vector<std::pair<Message, Buffer>> take() {
    link.flush();
    std::vector<std::pair<Message, Buffer>> messages;
    for (Reader in(sent_); !in.empty();) {
      EXPECT_EQ(in.get<Type>(), Message::kType);
      Reader body(in.take(in.get<uint16_t>()));
      auto message = codec::read<Message>(body);
      Bytes tail = body.rest();
      messages.emplace_back(message, Buffer(tail.begin(), tail.end()));
    }
    sent_.clear();
    return messages;
  }

  chain::Framing framing{{}, *this};
  chain::Link link{framing, {}, 0};

 private:
  void send_frame(Bytes frame) override {
    sent_.insert(sent_.end(), frame.begin() + chain::Framing::kBefore, frame.end() - chain::Framing::kAfter);
  }

  Buffer sent_;
};

class Stream : public testing::Test {
 protected:
  static constexpr size_t kWindow = 8000;

  Stream() { receiver.open({}, StreamId::kInput, 0); }

  std::vector<std::pair<Chunk, Buffer>> send() {
    sender.send(forth.link, spool, spool.end(), kWindow);
    return forth.take<Chunk>();
  }
  void grant(Position limit) {
    receiver.grant(back.link, limit, true);
    sender.on_credit(back.take<Credit>().at(0).first);
  }

  Spool spool;
  Sender sender{{}, StreamId::kInput, 0};
  Receiver receiver;
  Wire forth;
  Wire back;
};

TEST_F(Stream, SendsNoMoreThanItsCreditAndItsWindow) {
  spool.append(Buffer(100'000));
  EXPECT_TRUE(send().empty());
  grant(100);
  send();
  EXPECT_EQ(sender.sent(), 100U);
  grant(100'000);
  send();
  EXPECT_EQ(sender.sent(), kWindow);
}

TEST_F(Stream, AProbeRecoversALostLastChunk) {
  spool.append(Buffer{1, 2, 3});
  grant(100);
  ASSERT_EQ(send().size(), 1U);
  grant(100);
  EXPECT_TRUE(send().empty());

  sender.probe(forth.link);
  receiver.on_chunk(forth.take<Chunk>().at(0).first.position, {});
  grant(100);
  EXPECT_EQ(send().at(0).second, (Buffer{1, 2, 3}));
}

TEST_F(Stream, CreditForBytesThatWereNeverSentIsIgnored) {
  spool.append(Buffer(100));
  sender.on_credit({{}, StreamId::kInput, 50, 100});
  EXPECT_EQ(sender.acknowledged(), 0U);
  EXPECT_TRUE(send().empty());
}

TEST_F(Stream, DeliversEveryByteOnceThroughLossDuplicationAndReordering) {
  test::Random random(2);
  auto mistreat = [&](auto& flying, const auto& sent, auto deliver) {
    for (const auto& message : sent) flying.insert(flying.end(), random.below(3), message);
    while (!flying.empty() && random.below(8) != 0) {
      auto next = flying.begin() + (random.below(4) == 0 ? random.below(flying.size()) : 0);
      deliver(next->first, next->second);
      flying.erase(next);
    }
  };
  Buffer written = random.bytes(300'000);
  spool.append(written);
  Buffer read;
  std::vector<std::pair<Chunk, Buffer>> chunks;
  std::vector<std::pair<Credit, Buffer>> credits;
  for (int round = 0; read.size() < written.size(); round++) {
    ASSERT_LT(round, 20'000);
    if (round % 4 == 0) sender.probe(forth.link);
    mistreat(chunks, send(),
             [&](const Chunk& chunk, Bytes bytes) { receiver.on_chunk(chunk.position, bytes); });
    ASSERT_LE(receiver.bytes().size(), kWindow);
    Bytes used = receiver.bytes().first(random.below(receiver.bytes().size() + 1));
    read.insert(read.end(), used.begin(), used.end());
    receiver.drop_before(read.size());
    receiver.grant(back.link, read.size() + kWindow, round % 4 == 0);
    mistreat(credits, back.take<Credit>(), [&](const Credit& credit, Bytes) { sender.on_credit(credit); });
    spool.drop_before(sender.acknowledged());
  }
  EXPECT_EQ(read, written);
}

}  // namespace
}  // namespace flowkeel::rollback
