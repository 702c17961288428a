#include "llvm-pass/analysis/callees.hh"

#include <llvm/Demangle/Demangle.h>

namespace flowkeel::pass {

using namespace llvm;

namespace {

// Patterns are separated by spaces. A star may begin or end one.
bool matches(StringRef name, StringRef patterns) {
  return any_of(split(patterns, ' '), [&](StringRef pattern) {
    bool any_start = pattern.consume_front("*");
    bool any_end = pattern.consume_back("*");
    if (any_start) return any_end ? name.contains(pattern) : name.endswith(pattern);
    return any_end ? name.startswith(pattern) : name == pattern;
  });
}

constexpr std::pair<const char*, Callee::Kind> kByName[] = {
    {"Spinlock::acquire SimpleSpinlock::acquire std::mutex::lock std::recursive_mutex::lock "
     "pthread_mutex_lock "
     "pthread_spin_lock flowkeel::SeqLock::lock",
     Callee::kAcquire},
    {"Spinlock::attempt SimpleSpinlock::attempt std::mutex::try_lock std::recursive_mutex::try_lock "
     "pthread_mutex_trylock pthread_spin_trylock",
     Callee::kAttempt},
    {"Spinlock::release SimpleSpinlock::release std::mutex::unlock std::recursive_mutex::unlock "
     "pthread_mutex_unlock pthread_spin_unlock flowkeel::SeqLock::unlock",
     Callee::kRelease},
    {"flowkeel::SeqLock::read_begin", Callee::kReadBegin},
    {"flowkeel::SeqLock::read_retry", Callee::kReadRetry},
    {"random rand drand48 lrand48 mrand48 arc4random arc4random_uniform click_random rte_rand rte_rand_max "
     "std::random_device::_M_getval std::chrono::_V2::system_clock::now clock click_current_cpu_id "
     "click_current_processor click_max_cpu_ids sched_getcpu pthread_self gettid getpid rte_lcore_id",
     Callee::kObserved},
    {"Element::add_data_handlers* Element::add_net_order_data_handlers Element::add_read_handler "
     "Element::add_write_handler Element::set_handler",
     Callee::kExposes},
    {"flowkeel::State::perform flowkeel::State::lock HandlerCall::call* Handler::call*", Callee::kOutward},
};

constexpr std::pair<const char*, const char*> kRefusals[] = {
    {"ReadWriteLock::acquire* ReadWriteLock::attempt* SpinlockIRQ::acquire pthread_rwlock_rd* "
     "pthread_rwlock_wr* pthread_rwlock_try* pthread_rwlock_timed* pthread_rwlock_clock* "
     "pthread_mutex_timedlock "
     "pthread_mutex_clocklock mtx_*",
     "takes a lock whose order cannot be logged; use Spinlock, std::mutex or flowkeel::SeqLock"},
    {"pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait std::condition_variable::wait* "
     "sem_wait "
     "sem_trywait sem_timedwait pthread_barrier_wait std::__detail::__platform_wait*",
     "waits for another thread, which a replay cannot repeat; use a Task or a Timer"},
    {"pthread_create thrd_create std::thread::_M_start_thread fork",
     "starts a thread whose work would not be logged; use a Task or a Timer"},
    {"Element::add_select",
     "takes input that is not logged; read the file in another element, or use a write handler"},
};

constexpr const char* kContainers =
    "String Vector<* HashTable<* flowkeel::driver::HashEntries<* std::vector<* std::__cxx11::basic_string<*";
// Not worth looking into.
constexpr const char* kClosedScopes =
    "Packet WritablePacket PacketBatch StringAccum *ErrorHandler Args ArgContext Element Element::Port "
    "BatchElement Router Spinlock flowkeel::driver::HashChains";
constexpr const char* kHarmlessScopes =
    "Timestamp IPAddress IP6Address EtherAddress IPFlow* IP6Flow* Timer Task Master ScheduleInfo Handler "
    "NameInfo "
    "AddressInfo Bitvector *Arg *Arg<* std std::* __gnu_cxx* fmt::* flowkeel::driver*";

// Of the C library, and of Click's free functions: those that write through their first pointer, those that
// write through none, and the rest.
constexpr const char* kWritesFirst =
    "memcpy memmove memset bzero strcpy strncpy strcat strncat snprintf sprintf vsnprintf qsort click_qsort*";
constexpr const char* kWritesNothing =
    "memcmp bcmp memchr memmem strlen strnlen strcmp strncmp strcasecmp strncasecmp strchr strrchr strstr "
    "strspn "
    "strcspn atoi atol bsearch printf fprintf puts fputs putchar fputc fwrite fflush click_chatter "
    "click_in_cksum* "
    "XXH* crc32* update_crc";
constexpr const char* kOtherHarmless =
    "malloc calloc realloc free aligned_alloc click_lalloc click_lfree abs labs llabs ffs strto* sscanf "
    "strerror "
    "inet_ntop inet_pton inet_aton htonl htons ntohl ntohs isalpha isdigit isspace isalnum isprint isxdigit "
    "isupper "
    "islower tolower toupper __ctype_* __errno_location __cxa_* rand_r erand48 nrand48 jrand48 srand srandom "
    "srand48 "
    "click_srandom click_random_srandom click_update_* cp_* operator* pthread_mutex_init "
    "pthread_mutex_destroy "
    "pthread_mutexattr_* pthread_spin_init pthread_spin_destroy";

bool is_arithmetic(const Function& function) {
  return function.getReturnType()->isFloatingPointTy() &&
         any_of(function.args(),
                [](const Argument& argument) { return argument.getType()->isFloatingPointTy(); });
}

void demangle(StringRef symbol, Callee& callee) {
  callee.name = callee.base = symbol.str();
  ItaniumPartialDemangler demangler;
  // A thunk, which adjusts `this` for a second base, is as the function that it leads to.
  std::string terminated =
      symbol.startswith("_ZTh") ? "_Z" + symbol.drop_front(4).split('_').second.str() : symbol.str();
  if (demangler.partialDemangle(terminated.c_str()) || !demangler.isFunction()) return;
  auto take = [](char* text) {
    std::string copy = text != nullptr ? text : "";
    std::free(text);
    return copy;
  };
  callee.scope = take(demangler.getFunctionDeclContextName(nullptr, nullptr));
  callee.base = take(demangler.getFunctionBaseName(nullptr, nullptr));
  callee.parameters = take(demangler.getFunctionParameters(nullptr, nullptr));
  callee.name = callee.scope.empty() ? callee.base : callee.scope + "::" + callee.base;
  callee.is_const = demangler.hasFunctionQualifiers();
  callee.is_constructor = demangler.isCtorOrDtor();
}

std::vector<StringRef> split_parameters(StringRef list) {
  std::vector<StringRef> parameters;
  list = list.drop_front().drop_back();
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < list.size(); i++) {
    depth += static_cast<int>(list[i] == '<' || list[i] == '(') -
             static_cast<int>(list[i] == '>' || list[i] == ')');
    if (depth == 0 && list[i] == ',') parameters.push_back(list.slice(std::exchange(start, i + 2), i));
  }
  if (!list.empty()) parameters.push_back(list.substr(start));
  return parameters;
}

// A class that is passed by value may be any number of arguments.
bool is_one_argument(StringRef type) {
  return type.endswith("*") || type.endswith("&") ||
         matches(type, "bool *char *short *int *long float double IPAddress Timestamp String");
}

}  // namespace

bool Callee::is_string() const { return matches(scope, "String std::__cxx11::basic_string<*"); }
bool Callee::is_table() const { return matches(scope, "HashTable<* flowkeel::driver::HashEntries<*"); }

bool Callee::reaches() const {
  if (base == "operator[]") return true;
  return matches(
      base,
      "at at_u unchecked_at front back begin end rbegin rend data mutable_* find find_prefer get_pointer");
}

bool Callee::reshapes() const {
  if (is_table()) return !is_constructor && (!reaches() || base == "operator[]");
  return matches(base, "push_back emplace_back pop_back resize reserve shrink_to_fit clear");
}

bool Callee::assigns() const {
  return replacement != nullptr || matches(name, kWritesFirst) ||
         matches(name,
                 "cp_* sscanf rand_r erand48 nrand48 jrand48 inet_pton inet_aton operator<< operator+= "
                 "operator-=") ||
         matches(scope, "Args *Arg *Arg<* StringAccum Timestamp Bitvector");
}

bool Callee::may_write(const CallBase& call, unsigned argument) const {
  if (call.isByValArgument(argument) || call.onlyReadsMemory(argument) || matches(name, kWritesNothing))
    return false;
  if (matches(name, kWritesFirst)) return argument == 0;
  if (argument < first_argument(call) || parameters.empty()) return true;
  unsigned fixed = call.getFunctionType()->getNumParams();
  if (argument >= fixed) return !matches(scope, "*ErrorHandler StringAccum");
  if (argument == first_argument(call) && is_const) return false;

  std::vector<StringRef> types = split_parameters(parameters);
  if (call.getFunctionType()->isVarArg()) types.pop_back();
  // Counted from the end, since there may be a `this`.
  size_t from_end = fixed - argument;
  if (from_end > types.size() || !all_of(ArrayRef(types).take_back(from_end), is_one_argument)) return true;
  StringRef type = types[types.size() - from_end];
  return !type.endswith(" const&") && !type.endswith(" const*");
}

Callee::Kind Callees::classify(const Function& function, Callee& callee) const {
  if (program_.is_users(function)) return Callee::kOwn;
  if (auto found = program_.replacements.find(callee.name); found != program_.replacements.end()) {
    for (Function* candidate : found->second) {
      if (candidate->getFunctionType() == function.getFunctionType()) callee.replacement = candidate;
    }
  }
  for (auto [names, kind] : kByName) {
    if (matches(callee.name, names)) return kind;
  }
  for (auto [names, why] : kRefusals) {
    if (!matches(callee.name, names)) continue;
    callee.refusal = why;
    return Callee::kRefused;
  }
  if (callee.replacement != nullptr)
    return matches(callee.scope, "Timer Task") ? Callee::kScheduling : Callee::kHarmless;
  if (matches(callee.scope, kContainers) &&
      (callee.scope == "String" || StringRef(callee.scope).endswith(">")))
    return Callee::kContainer;
  if (matches(callee.scope, "Element Element::Port BatchElement") &&
      matches(callee.base, "*push* *pull* simple_action*") && !matches(callee.base, "*_is_* is_*"))
    return Callee::kOutward;
  bool ours = matches(callee.scope, "flowkeel flowkeel::*") && !matches(callee.scope, "flowkeel::driver*");
  if (ours || matches(callee.scope, kClosedScopes) || matches(callee.name, "init_module cleanup_module"))
    return Callee::kHarmless;
  if (!function.isDeclaration()) return Callee::kOwn;
  if (function.isIntrinsic() || function.doesNotReturn() || is_arithmetic(function) ||
      matches(callee.scope, kHarmlessScopes))
    return Callee::kHarmless;
  for (const char* names : {kWritesFirst, kWritesNothing, kOtherHarmless}) {
    if (matches(callee.name, names)) return Callee::kHarmless;
  }
  return Callee::kUnknown;
}

const Callee& Callees::operator[](const Function& function) {
  auto found = known_.find(function.getName());
  if (found != known_.end()) return found->second;
  Callee& callee = known_[function.getName().str()];
  demangle(function.getName(), callee);
  callee.kind = classify(function, callee);
  return callee;
}

const Callee& Callees::operator[](const CallBase& call) {
  static const Callee indirect{Callee::kOutward, "a virtual function or a pointer to a function"};
  static const Callee assembly{Callee::kHarmless, "inline assembly"};
  if (const auto* function = dyn_cast<Function>(call.getCalledOperand()->stripPointerCastsAndAliases()))
    return (*this)[*function];
  return call.isInlineAsm() ? assembly : indirect;
}

}  // namespace flowkeel::pass
