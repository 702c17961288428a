#include "tests/sim/geo/scenario.hh"

#include <cstdio>

namespace flowkeel::sim::sharing {
namespace {

constexpr Millis kTick = 4, kStorm = 6000, kCalm = 40'000;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

std::string name_of(const Site& site) { return "site " + std::to_string(site.number); }

// All that users can see.
uint64_t view_of(Copy& copy) {
  uint64_t hash = copy.latest.get() + hash_key(copy.total.get(), 0);
  copy.table.for_each([&](const Flow& flow) { hash += codec::hash(flow, 1); });
  copy.map.for_each([&](uint32_t key, uint32_t value) { hash += hash_key(value, key); });
  copy.set.for_each([&](uint32_t key, bool) { hash += hash_key(key, 2); });
  for (uint32_t key = 0; key < Copy::kMostSites; key++)
    hash +=
        hash_key(std::array{copy.counts.get(key), copy.sketch.estimate(key), copy.filter.estimate(key)}, key);
  return hash;
}

}  // namespace

std::string Scenario::Totals::text() const {
  std::string all;
  for (auto [count, what] : {std::pair{updates, "updates"},
                             {deletions, "deletions"},
                             {crashes, "crashes"},
                             {failovers, "failovers"},
                             {joins, "joins"},
                             {leaves, "leaves"},
                             {partitions, "partitions"},
                             {snapshots, "snapshots"},
                             {streamed, "bytes on TCP"}})
    all += (all.empty() ? "" : ", ") + std::to_string(count) + " " + what;
  return all;
}

Scenario::Scenario(uint64_t seed, const geo::Safeguards& safeguards, bool verbose)
    : safeguards_(safeguards), verbose_(verbose), wan_(seed) {}

void Scenario::note(const std::string& what) const {
  if (verbose_) std::printf("%6u ms: %s\n", wan_.now, what.c_str());
}

Site* Scenario::any_site() { return &*std::next(sites_.begin(), wan_.below(sites_.size())); }

void Scenario::update(Site& site) {
  Copy& own = *site.head;
  totals_->updates++;
  const uint32_t key = wan_.below(8);
  auto entry = own.table.at(wan_.below(own.table.slots() + 1));
  switch (wan_.below(9)) {
    case 0:
    case 1:
      own.counts.add(site.number, 1);
      own.total.add();
      own.sketch.add(site.number);
      made_[site.number]++;
      break;
    case 2:
      flows_made_++;
      own.table.insert({flows_made_, flows_made_, 0}, kUntilErased);
      break;
    case 3:
      if (entry)
        own.table.amend(entry, {entry->name, entry->port, wan_.below(8) == 0 ? 0 : entry->seen | 1U << key});
      break;
    case 4:
      totals_->deletions += entry ? 1 : 0;
      if (entry) own.table.erase(entry);
      break;
    case 5:
      wan_.below(3) == 0 ? own.map.erase(key) : void(own.map.set(key, wan_.below(100)));
      break;
    case 6:
      wan_.below(2) == 0 ? own.set.erase(key) : void(own.set.insert(key));
      break;
    case 7:
      own.filter.may_contain(key) && wan_.below(3) == 0 ? own.filter.remove(key) : void(own.filter.add(key));
      break;
    default:
      own.latest.set(wan_.below(100));
  }
}

// It takes the lowest seat that is free, which is often one that has just been left.
void Scenario::join() {
  Site& site = sites_.emplace_back(wan_, ++sites_made_, safeguards_);
  wan_.hosts.insert(site.head->host);
  site.head->state.set_time(wan_.now + 7919 * site.number);
  site.head->instance.tick();
  while (site.committed().instance.standing().incarnation == 0) site.log();
  auto* seat = std::ranges::find(roster_.members, 0U, &geo::Roster::Member::incarnation);
  *seat = {site.head->instance.standing().incarnation, 0, {1, site.head->host}};
  totals_->joins++;
  note(name_of(site) + " joins in seat " + std::to_string(seat - roster_.members.begin()));
}

// As the controller does: whoever is gone loses its seat, and the blocks of ports are dealt again.
void Scenario::control() {
  geo::Roster next{roster_.epoch + 1, {}};
  for (const Site& site : sites_) {
    const uint64_t incarnation = site.head->instance.standing().incarnation;
    next.members[roster_.seat_of(incarnation)] = {incarnation, 0, {1, site.head->host}};
  }
  for (unsigned block = 0; block < 64; block++)
    next.members[next.seat_of(any_site()->head->instance.standing().incarnation)].blocks |= uint64_t{1}
                                                                                            << block;
  roster_ = next;
}

void Scenario::disturb() {
  Site& site = *any_site();
  const auto based = [](const Site& each) { return each.committed().instance.standing().based; };
  const bool dispensable = std::ranges::count_if(sites_, based) > (based(site) ? 1 : 0);
  const uint32_t kind = wan_.below(6);
  if (kind == 0 && dispensable) {
    note(name_of(site) + " crashes");
    totals_->crashes++;
    intact_ = false;
    // Some of what it has sent never arrives.
    std::erase_if(wan_.flying, [&](const auto& each) {
      return each.second.from == site.head->host && each.second.to / 100 % 2 == 0;
    });
    wan_.hosts.erase(site.head->host);
    sites_.remove_if([&](const Site& each) { return &each == &site; });
    control();
    if (wan_.below(2) == 0) return;
  }
  if (kind <= 1 && sites_.size() < 5) {
    join();
    control();
  } else if (kind == 2) {
    note(name_of(site) + " fails over");
    totals_->failovers++;
    intact_ = false;
    site.fail_over();
    made_[site.number] = site.head->counts.get(site.number);
    control();
  } else if (kind == 3 && dispensable) {
    site.leaving = true;
  } else if (kind == 4) {
    note(name_of(site) + " is cut off");
    totals_->partitions++;
    wan_.cut_off.insert(site.head->host);
  } else if (kind == 5) {
    note("the network heals");
    wan_.cut_off.clear();
  }
}

void Scenario::observe(Site& site) {
  Copy& own = *site.head;
  int64_t sum = 0;
  for (uint32_t number = 0; number <= sites_made_; number++) sum += own.counts.get(number);
  // Snapshots come in pieces, and so does all that is sent again after a loss.
  if (intact_ && own.instance.counters.pieces == 0)
    require(sum == own.total.get(), name_of(site) + " has part of a transaction");
  if (!own.instance.standing().ready) return;
  std::set<uint32_t> here;
  own.table.for_each([&](const Flow& flow) { here.insert(flow.name); });
  for (const uint32_t name : here)
    require(!site.gone.contains(name), "flow " + std::to_string(name) + " has returned to " + name_of(site));
  std::ranges::set_difference(site.here, here, std::inserter(site.gone, site.gone.end()));
  site.here = std::move(here);
}

void Scenario::step() {
  wan_.now += kTick;
  for (Site& site : sites_) site.head->state.set_time(wan_.now + 7919 * site.number);
  for (; !wan_.flying.empty() && wan_.flying.begin()->first <= wan_.now;
       wan_.flying.erase(wan_.flying.begin())) {
    const Wan::Message& message = wan_.flying.begin()->second;
    for (Site& site : sites_) {
      if (site.head->host == message.to) site.head->instance.receive(message.bytes);
    }
  }
  uint64_t leased = 0;
  for (Site& site : sites_) {
    geo::Instance& instance = site.head->instance;
    if (wan_.below(20) == 0) instance.set_roster(roster_);
    for (uint32_t turns = wan_.now < kStorm && !site.leaving ? wan_.below(3) : 0; turns > 0; turns--)
      update(site);
    instance.tick();
    site.log();
    instance.release();
    if (wan_.now % 40 == 0) observe(site);
    require(instance.log_bytes() <= 4 * wan_.log_limit * (sites_made_ + 1),
            name_of(site) + "'s logs are past their bound");
    require((leased & instance.seat().blocks) == 0, name_of(site) + " has a block of ports that another has");
    leased |= instance.seat().blocks;
  }

  auto leaver = std::ranges::find_if(sites_, [&](const Site& site) {
    const geo::Instance& instance = site.head->instance;
    return site.leaving && instance.roster().epoch == roster_.epoch && instance.caught_up() &&
           instance.drained();
  });
  if (leaver == sites_.end() || sites_.size() == 1) return;
  note(name_of(*leaver) + " leaves");
  totals_->leaves++;
  intact_ = false;
  for (const Site& site : sites_)
    require(site.head->counts.get(leaver->number) == made_[leaver->number],
            name_of(*leaver) + " has left with counts that nobody has");
  wan_.hosts.erase(leaver->head->host);
  sites_.erase(leaver);
  control();
}

bool Scenario::settled() {
  return std::ranges::all_of(sites_, [&](Site& site) {
    const geo::Instance& instance = site.head->instance;
    return instance.roster().epoch == roster_.epoch && instance.caught_up() && instance.drained() &&
           instance.log_bytes() == 0 && site.head->flows.tombstones() == 0 &&
           view_of(*site.head) == view_of(*sites_.front().head);
  });
}

void Scenario::check_the_end() {
  for (Site& site : sites_) {
    Copy& own = *site.head;
    const geo::Instance& instance = own.instance;
    note(name_of(site) + ": caught up " + std::to_string(instance.caught_up()) + ", drained " +
         std::to_string(instance.drained()) + ", log " + std::to_string(instance.log_bytes()) +
         ", tombstones " + std::to_string(own.flows.tombstones()) + ", flows " +
         std::to_string(own.table.size()) + ", total " + std::to_string(own.total.get()) + ", view " +
         std::to_string(view_of(own)));
    totals_->snapshots += instance.counters.snapshots;
    totals_->streamed += instance.counters.streamed;
  }
  require(settled(), "the instances have not converged");
  Copy& own = *sites_.front().head;
  for (uint32_t number = 1; number <= sites_made_; number++) {
    const bool alive = std::ranges::count(sites_, number, &Site::number) != 0;
    const int64_t count = own.counts.get(number);
    require(count >= (alive ? made_[number] : owed_[number]) && count <= made_[number],
            "site " + std::to_string(number) + " made " + std::to_string(made_[number]) +
                " counts, of which " + std::to_string(owed_[number]) +
                " had reached a survivor, and there are " + std::to_string(count));
    require(own.sketch.estimate(number) >= count || !alive, "the sketch is too low");
  }
}

void Scenario::run(Totals& totals) {
  totals_ = &totals;
  for (uint32_t count = 2 + wan_.below(2); count > 0; count--) join();
  control();
  while (wan_.now < kStorm) {
    if (wan_.below(120) == 0) disturb();
    step();
  }
  wan_.cut_off.clear();
  for (Site& site : sites_) {
    site.leaving = false;
    for (uint32_t number = 1; number <= sites_made_; number++)
      owed_[number] = std::max(owed_[number], site.head->counts.get(number));
  }
  while (wan_.now < kCalm && !(wan_.now % 200 == 0 && settled())) step();
  check_the_end();
}

}  // namespace flowkeel::sim::sharing
