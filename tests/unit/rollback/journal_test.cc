// What journals record, and how a replay follows them. Each shard runs one transaction, on a fiber.
#include <flowkeel/rollback/fiber.hh>
#include <flowkeel/state/journal.hh>

#include <gtest/gtest.h>

#include <mutex>

namespace flowkeel::rollback {
namespace {

// Only the order keeps shards apart, so a replay that ignores it shows.
struct OrderedLock {
  void lock() {
    order.will_lock();
    order.locked();
  }
  bool attempt() {
    return order.attempt([this] { return !refuses; }, [] {});
  }
  void unlock() { order.will_unlock(); }

  Order order;
  bool refuses = false;
};

class Journals : public testing::Test {
 protected:
  struct Actor final : Journal::Waiter {
    void record() {
      journal.begin_record();
      current_journal = &journal;
      body();
      current_journal = nullptr;
    }
    void begin_replay() {
      journal.begin_replay(journal.pals(), journal.values());
      fiber.emplace(body, 256 << 10);
    }
    // Returns whether the transaction has ended.
    bool go_on() {
      current_journal = &journal;
      if (!journal.blocked()) fiber->resume();
      current_journal = nullptr;
      return fiber->done();
    }
    bool faithful() { return journal.end_replay(journal.steps()); }
    void yield() override { fiber->yield(); }

    Journal journal;
    std::function<void()> body;
    std::optional<Fiber> fiber;
  };

  Journals() {
    for (unsigned i = 0; i < all.size(); i++) all[i]->join(all, i, *actors[i]);
  }

  void start_replaying() {
    for (Actor* actor : actors) {
      actor->journal.start_replaying(0);
      actor->begin_replay();
    }
  }
  void start_finishing() {
    for (Journal* journal : all) journal->start_finishing();
  }

  Actor a, b, c;
  std::array<Actor*, 3> actors{&a, &b, &c};
  std::array<Journal*, 3> all{&a.journal, &b.journal, &c.journal};
  OrderedLock first, second;
};

TEST_F(Journals, AReplayTakesLocksInTheRecordedOrder) {
  std::string turns;
  for (auto [actor, name] : {std::pair(&c, 'c'), {&a, 'a'}, {&b, 'b'}}) {
    actor->body = [&, name = name] {
      std::lock_guard held(first);
      turns += name;
    };
    actor->record();
  }
  start_replaying();
  EXPECT_FALSE(b.go_on() || a.go_on());
  EXPECT_TRUE(c.go_on());
  EXPECT_FALSE(b.go_on());
  EXPECT_TRUE(a.go_on() && b.go_on());
  EXPECT_EQ(turns, "cabcab");
  EXPECT_TRUE(a.faithful() && b.faithful() && c.faithful());
}

TEST_F(Journals, OnlyANewDependencyMakesAPal) {
  a.body = b.body = [&] {
    for (int i = 0; i < 3; i++) {
      std::lock_guard outer(first);
      std::lock_guard again(first);
      std::lock_guard inner(second);
    }
  };
  a.record();
  b.record();
  EXPECT_EQ(a.journal.pals().size(), 0U);
  EXPECT_EQ(b.journal.pals().size(), Journal::kPalSize);
  EXPECT_EQ(b.journal.steps(), 6U);
}

TEST_F(Journals, ValuesAndRefusalsComeBack) {
  int clock = 7;
  std::vector<int> seen;
  a.body = [&] { seen.insert(seen.end(), {observed(clock++), first.attempt()}); };
  first.refuses = true;
  a.record();
  first.refuses = false;
  start_replaying();
  EXPECT_TRUE(a.go_on() && a.faithful());
  EXPECT_EQ(seen, (std::vector{7, 0, 7, 0}));
}

TEST_F(Journals, AReplayThatDoesSomethingElseIsNoticed) {
  bool again = false;
  a.body = [&] { again ? 0 : observed(1); };
  b.body = [&] { again ? observed(1) : 0; };
  c.body = [&] {
    if (again) std::lock_guard held(first);
  };
  for (Actor* actor : actors) actor->record();
  again = true;
  start_replaying();
  for (Actor* actor : actors) {
    EXPECT_TRUE(actor->go_on());
    EXPECT_FALSE(actor->faithful());
  }
}

TEST_F(Journals, AReaderOfALostWriteReadsAgain) {
  int shared = 0;
  int read = 0;
  a.body = [&] {
    std::lock_guard held(first);
    shared = 5;
  };
  b.body = [&] {
    do {
      read = observed(shared);
    } while (!first.order.was_read());
  };
  a.record();
  b.record();
  shared = 0;
  start_replaying();
  EXPECT_FALSE(b.go_on());
  start_finishing();
  EXPECT_TRUE(b.go_on());
  EXPECT_EQ(read, 0);
}

TEST_F(Journals, AnAttemptOutOfOrderDoesNotDeadlockWhenTheLogEnds) {
  bool taken = false;
  a.body = [&] {
    std::lock_guard outer(first);
    std::lock_guard inner(second);
  };
  c.body = [&] { std::lock_guard held(first); };
  b.body = [&] {
    std::lock_guard held(second);
    taken = first.attempt();
    if (taken) first.unlock();
  };
  for (Actor* actor : {&c, &b, &a}) actor->record();
  ASSERT_TRUE(taken);

  // c's record is lost.
  start_replaying();
  EXPECT_FALSE(b.go_on() || a.go_on());
  start_finishing();
  EXPECT_FALSE(a.go_on());
  b.go_on();
  EXPECT_TRUE(b.go_on() && a.go_on());
  EXPECT_FALSE(taken);
}

}  // namespace
}  // namespace flowkeel::rollback
