#include <flowkeel/state/carry.hh>

namespace flowkeel {

void Object::read_whole(Object& old, const std::function<void(Reader&)>& take) {
  constexpr size_t kPart = 1 << 16;
  // Objects note their changes only while they are logged.
  old.partition().set_mode(Partition::Mode::kLogged);
  std::vector<uint8_t> bytes;
  uint32_t cursor = 0;
  for (bool done = false; !done;) {
    done = old.copy(cursor, kPart);
    bytes.resize(old.changes_size());
    if (bytes.empty()) continue;
    Writer out(bytes.data());
    old.write_changes(out);
    Reader in(Bytes(bytes.data(), out.position()));
    take(in);
  }
}

uint64_t Object::take_over(Object& old) {
  clear();
  uint64_t refused = 0;
  read_whole(old, [&](Reader& in) { refused += apply_changes(in) ? 0 : 1; });
  return refused;
}

std::vector<std::string> Carrier::carry(const void* from, const void* to) {
  std::vector<State*> olds = State::all_of(from);
  std::vector<State*> news = State::all_of(to);
  Carrier carrier;
  for (State* old : olds) {
    if (State* fresh = successor(*old, olds, news)) {
      carrier.carry_element(*old, *fresh);
    } else if (!old->fields_.empty()) {
      carrier.losses_.push_back("the state of " + old->element_ +
                                " is not kept: no element of that name declares state in the new graph");
    }
  }
  return carrier.losses_;
}

// An edit anywhere in a graph renumbers the anonymous elements after it. So while both graphs have equally many of
// a kind, those are paired in order.
State* Carrier::successor(const State& old, const std::vector<State*>& olds,
                          const std::vector<State*>& news) {
  for (bool numbered : {false, true}) {
    auto key = [&](const State* state) {
      return numbered ? state->element_ : State::without_numbers(state->element_);
    };
    auto alike = [&, wanted = key(&old)](std::vector<State*> states) {
      std::erase_if(states, [&](const State* state) { return key(state) != wanted; });
      return states;
    };
    std::vector<State*> before = alike(olds);
    std::vector<State*> after = alike(news);
    size_t rank = std::ranges::find(before, &old) - before.begin();
    if (numbered ? rank < after.size() : before.size() == after.size()) return after[rank];
  }
  return nullptr;
}

void Carrier::carry_element(State& old, State& fresh) {
  fresh.own_.set_time(old.own_.now());
  std::vector<State::Field> unfilled = fresh.fields_;
  for (const State::Field& field : old.fields_) {
    std::string name = old.element_ + "." + field.name;
    auto match = std::ranges::find(unfilled, field.name, &State::Field::name);
    if (match == unfilled.end()) {
      losses_.push_back(name + " is not kept: the new element declares no such field");
      continue;
    }
    carry_object(name, *field.object, *match->object);
    unfilled.erase(match);
  }
  fresh.own_.resume();
}

void Carrier::carry_object(const std::string& name, Object& old, Object& fresh) {
  if (old.shape() != fresh.shape()) {
    losses_.push_back(name + " is not kept: its type has changed");
  } else if (uint64_t lost = fresh.take_over(old)) {
    losses_.push_back(name + " is kept in part: " + std::to_string(lost) + " of its entries did not fit");
  }
}

}  // namespace flowkeel
