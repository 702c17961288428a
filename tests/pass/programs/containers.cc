// Every kind of state, changed as each packet's last four bytes say. The packet then carries a digest of all
// of it, tables in their order, so that any copy or replay that differs sends different bytes.
#include <click/config.h>

#include <click/element.hh>
#include <click/etheraddress.hh>
#include <click/hashtable.hh>
#include <click/ipaddress.hh>
#include <click/straccum.hh>
#include <flowkeel/state.hh>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

struct Mixed {
  uint8_t small = 1;
  double real = 0.5;
  unsigned flag : 1 = 1, level : 9 = 0;
  IPAddress address;
  Timestamp time;
  String name = "mixed";
  Vector<int> list;
  HashTable<String, int> counts;
};

// Many keys have one hash, so their order is not settled by it.
struct Colliding {
  uint8_t number = 0;
  bool operator==(const Colliding&) const = default;
  hashcode_t hashcode() const { return number % 3; }
};

struct Letters {
  struct Node {
    char letter;
    Node* next;
  }* top = nullptr;

  ~Letters() { flowkeel_load(String()); }
  String flowkeel_save() const {
    String letters;
    for (const Node* node = top; node; node = node->next) letters += node->letter;
    return letters;
  }
  void flowkeel_load(const String& letters) {
    while (top) delete std::exchange(top, top->next);
    for (int i = letters.length(); i-- > 0;) top = new Node{letters[i], top};
  }
};

struct Standard {
  std::array<uint64_t, 40> numbers{};
  std::atomic<int> atomic = 0;
  std::string text;
  EtherAddress ether;
  enum class Colour : uint8_t { kRed, kBlue } colour{};
  union {
    uint32_t word = 0;
    uint8_t bytes[4];
  };
};

struct Partly {
  FLOWKEEL_STATE uint32_t kept = 0;
  int setting = 0;
};

FLOWKEEL_STATE static uint64_t global_total = 5;

static Vector<int>& local_list() {
  FLOWKEEL_STATE static Vector<int> list;
  return list;
}

class Containers final : public Element {
 public:
  const char* class_name() const override { return "Containers"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>&, ErrorHandler*) override {
    for (uint8_t key = 0; key < 8; key++) _table[{key}].list.push_back(key);
    _list.resize(40, 9);
    _matrix[3][3] = 33;
    return 0;
  }

  Packet* simple_action(Packet* shared) final {
    WritablePacket* packet = shared->uniqueify();
    uint8_t* order = packet->end_data() - 4;
    change(order[0], order[1], order[2]);
    uint32_t digest = 0;
    for (char c : dump()) digest = digest * 31 + c;
    memcpy(order, &digest, 4);
    return packet;
  }

  void add_handlers() override {
    add_read_handler(
        "dump", [](Element* self, void*) { return static_cast<Containers*>(self)->dump(); }, 0);
  }

 private:
  static void edit(Mixed& mixed, uint8_t how) {
    switch (how % 8) {
      case 0:
        mixed.small += how, mixed.real *= 1.5;
        break;
      case 1:
        mixed.flag ^= 1, mixed.level += how;
        break;
      case 2:
        mixed.address = IPAddress(how), mixed.time += Timestamp::make_msec(how);
        break;
      case 3:
        mixed.name.append(char('a' + how % 26));
        break;
      case 4:
        mixed.list.push_back(how);
        break;
      case 5:
        for (int& item : mixed.list) item++;
        break;
      case 6:
        mixed.counts[String(how % 5)]++;
        break;
      case 7:
        mixed.name.mutable_data()[0] = char('A' + how % 26);
        break;
    }
  }

  void change(uint8_t what, uint8_t a, uint8_t b) {
    Colliding key{uint8_t(a % 16)};
    switch (what) {
      case 0:
        global_total += a;
        break;
      case 1:
        local_list().push_back(a);
        break;
      case 2:
        _matrix[a % 20][b % 20] = a + b;
        break;
      case 3:
        memset(&_matrix[a % 19][10], b % 2 * b, 20 * sizeof(uint16_t));
        break;
      case 4:
        edit(_mixed, a);
        break;
      case 5:
        edit(_table[key], b);
        break;
      case 6:
        _table.erase(key);
        break;
      case 7:
        _table.set(key, Mixed());
        break;
      case 8:
        for (auto entry = _table.begin(); entry;) {
          if (entry.key().number % 7 == a % 7) {
            entry = _table.erase(entry);
          } else {
            if (entry.key().number % 2) edit(entry.value(), b);
            ++entry;
          }
        }
        break;
      case 9:
        _list.push_back(a);
        break;
      case 10:
        if (!_list.empty()) _list.pop_back(), _list.push_back(b), _list.pop_back();
        break;
      case 11:
        if (!_list.empty()) _list[a % _list.size()] = b;
        break;
      case 12:
        _list.resize(a % 60, b);
        break;
      case 13:
        if (!_list.empty()) _list.erase(_list.begin() + a % _list.size());
        break;
      case 14:
        std::sort(_list.begin(), _list.end());
        break;
      case 15:
        _rows.resize(a % 4 + 1), _rows[b % _rows.size()].push_back(String(int{b}));
        break;
      case 16:
        _sides[a % 2][b % 32] += a;
        break;
      case 17:
        if (b % 4 == 0) _sides[0].swap(_sides[1]);
        break;
      case 18:
        if (b % 8 == 0) _sides[a % 2].clear();
        break;
      case 19:
        _stack.top = new Letters::Node{char('a' + a % 26), _stack.top};
        break;
      case 20:
        if (_stack.top) _stack.top->letter = char('A' + a % 26);
        break;
      case 21:
        _flags.resize(a % 9 + 1), _flags[b % _flags.size()] = true;
        break;
      case 22:
        _partly = {a, 0};
        break;
      case 23:
        _mixed = _table.get(key);
        break;
      case 24:
        _standard.numbers[a % 40] = _standard.atomic += b;
        _standard.text += char('a' + b % 26);
        _standard.ether.data()[a % 6] = _standard.bytes[a % 4] = b;
        _standard.colour = Standard::Colour(a % 2);
        break;
      // No analysis can see through this, so it is for the audit to notice.
      case 99:
        ++*reinterpret_cast<uint16_t*>(reinterpret_cast<uintptr_t>(&_matrix[0][0]) * a / a);
        break;
    }
  }

  static void print(StringAccum& text, const Mixed& mixed) {
    text << '{' << int{mixed.small} << ' ' << uint64_t(mixed.real * 1024) << ' ' << int(mixed.flag) << ' '
         << int(mixed.level) << ' ' << mixed.address.unparse() << ' ' << mixed.time.msecval() << ' '
         << mixed.name;
    for (int item : mixed.list) text << ' ' << item;
    for (const auto& entry : mixed.counts) text << ' ' << entry.first << '=' << entry.second;
    text << '}';
  }

  String dump() const {
    StringAccum text;
    text << "global " << global_total << "\nlocal";
    for (int item : local_list()) text << ' ' << item;
    text << "\nmatrix";
    for (int i = 0; i < 400; i++) {
      if (_matrix[i / 20][i % 20]) text << ' ' << i << '=' << int{_matrix[i / 20][i % 20]};
    }
    text << "\nmixed ";
    print(text, _mixed);
    text << "\ntable";
    for (const auto& entry : _table) print(text << ' ' << int{entry.first.number}, entry.second);
    text << "\nlist";
    for (int item : _list) text << ' ' << item;
    for (const Vector<String>& row : _rows) {
      text << "\nrow";
      for (const String& item : row) text << ' ' << item;
    }
    for (const auto& side : _sides) {
      text << "\nside";
      for (const auto& entry : side) text << ' ' << entry.first << '=' << entry.second;
    }
    text << "\nstack " << _stack.flowkeel_save() << "\nflags ";
    for (bool flag : _flags) text << int{flag};
    text << "\npartly " << _partly.kept << "\nstandard";
    for (uint64_t number : _standard.numbers) text << ' ' << number;
    text << ' ' << _standard.atomic.load() << ' ' << _standard.text.c_str() << ' '
         << _standard.ether.unparse() << ' ' << _standard.word << ' ' << int(_standard.colour);
    return text.take_string();
  }

  FLOWKEEL_STATE uint16_t _matrix[20][20] = {};
  FLOWKEEL_STATE Mixed _mixed;
  FLOWKEEL_STATE HashTable<Colliding, Mixed> _table;
  FLOWKEEL_STATE Vector<int> _list;
  FLOWKEEL_STATE Vector<Vector<String>> _rows;
  FLOWKEEL_STATE HashTable<int, uint64_t> _sides[2];
  FLOWKEEL_STATE Letters _stack;
  FLOWKEEL_STATE Vector<bool> _flags;
  FLOWKEEL_STATE Standard _standard;
  Partly _partly;
};
EXPORT_ELEMENT(Containers)
