// The base class of every element.
//
// A class may handle packets singly (push, pull, simple_action), in batches (push_batch, pull_batch,
// simple_action_batch) or both ways. The defaults convert to whichever form it implements.
#pragma once
#include <click/glue.hh>
#include <click/handler.hh>
#include <click/packet.hh>
#include <click/packetbatch.hh>
#include <click/string.hh>
#include <click/vector.hh>

#include <type_traits>

class ErrorHandler;
class EtherAddress;
class Master;
class Router;
class NotifierSignal;
class Task;
class Timer;
namespace flowkeel::driver {
class Wiring;
template <typename T>
Element* make_element();
}  // namespace flowkeel::driver

class Element {
 public:
  static constexpr char PORTS_0_0[] = "0";
  static constexpr char PORTS_0_1[] = "0/1";
  static constexpr char PORTS_1_0[] = "1/0";
  static constexpr char PORTS_1_1[] = "1";
  static constexpr char PORTS_1_1X2[] = "1/1-2";
  static constexpr char AGNOSTIC[] = "a";
  static constexpr char PUSH[] = "h";
  static constexpr char PULL[] = "l";
  static constexpr char PUSH_TO_PULL[] = "h/l";
  static constexpr char PULL_TO_PUSH[] = "l/h";
  static constexpr char PROCESSING_A_AH[] = "a/ah";
  static constexpr char COMPLETE_FLOW[] = "x/x";

  enum ConfigurePhase {
    CONFIGURE_PHASE_FIRST = 0,
    CONFIGURE_PHASE_INFO = 20,
    CONFIGURE_PHASE_PRIVILEGED = 90,
    CONFIGURE_PHASE_DEFAULT = 100,
    CONFIGURE_PHASE_LAST = 2000,
  };
  /// How far the element got.
  enum CleanupStage {
    CLEANUP_NO_ROUTER,
    CLEANUP_BEFORE_CONFIGURE = CLEANUP_NO_ROUTER,
    CLEANUP_CONFIGURE_FAILED,
    CLEANUP_CONFIGURED,
    CLEANUP_INITIALIZE_FAILED,
    CLEANUP_INITIALIZED,
    CLEANUP_ROUTER_INITIALIZED,
    CLEANUP_MANUAL,
  };
  enum { SELECT_READ = 1, SELECT_WRITE = 2 };

  class Port {
   public:
    /// True for a push output or a pull input: the end that makes the call.
    bool active() const { return _element != nullptr; }
    Element* element() const { return _element; }
    int port() const { return _port; }
    void push(Packet* packet) const { _element->push(_port, packet); }
    void push_batch(PacketBatch* batch) const { _element->push_batch(_port, batch); }
    Packet* pull() const { return _element->pull(_port); }
    PacketBatch* pull_batch(unsigned max) const { return _element->pull_batch(_port, max); }

   private:
    friend class flowkeel::driver::Wiring;
    Element* _element = nullptr;
    int _port = -1;
  };

  Element();
  Element(const Element&) = delete;
  Element& operator=(const Element&) = delete;
  virtual ~Element();

  virtual const char* class_name() const = 0;
  virtual const char* port_count() const { return PORTS_0_0; }
  virtual const char* processing() const { return AGNOSTIC; }
  virtual const char* flow_code() const { return COMPLETE_FLOW; }
  virtual const char* flags() const { return ""; }
  virtual void* cast(const char* name);
  virtual void* port_cast(bool is_output, int port, const char* name);

  // In the order of their calls. Each step is taken by all elements before the next.
  virtual int configure_phase() const { return CONFIGURE_PHASE_DEFAULT; }
  virtual int configure(Vector<String>& conf, ErrorHandler* errh);
  virtual void add_handlers() {}
  virtual int initialize(ErrorHandler*) { return 0; }
  virtual void cleanup(CleanupStage) {}

  /// While a hot-swap is prepared, the element that this one replaces: by default that of the same name, if any.
  virtual Element* hotswap_element() const;
  /// Called with hotswap_element() once the whole graph is initialized. No thread runs, and the old element will not.
  virtual void take_state(Element*, ErrorHandler*) {}

  virtual bool can_live_reconfigure() const { return false; }
  virtual int live_reconfigure(Vector<String>& conf, ErrorHandler* errh) { return configure(conf, errh); }
  /// Only in this driver: calls live_reconfigure(), and if that succeeds makes the text the configuration.
  int reconfigure(const String& configuration, ErrorHandler* errh);

  virtual void push(int port, Packet* packet);
  virtual Packet* pull(int port);
  virtual Packet* simple_action(Packet* packet) { return packet; }
  virtual void push_batch(int port, PacketBatch* batch);
  virtual PacketBatch* pull_batch(int port, unsigned max);
  virtual PacketBatch* simple_action_batch(PacketBatch* batch);

  /// Returns whether it did any work.
  virtual bool run_task(Task*) { return false; }
  virtual void run_timer(Timer*) {}
  virtual void selected(int /*fd*/, int /*mask*/) {}
  /// Has selected() called on the home thread while `fd` is ready. An error counts as ready.
  int add_select(int fd, int mask);
  int remove_select(int fd, int mask);

  const String& name() const { return _name; }
  /// `name :: Class`.
  String declaration() const;
  const String& landmark() const { return _landmark; }
  const String& configuration() const { return _configuration; }
  Router* router() const { return _router; }
  Master* master() const;
  int eindex() const { return _eindex; }
  int home_thread_id() const { return _home_thread; }

  int nports(bool is_output) const { return _ports[is_output].size(); }
  int ninputs() const { return nports(false); }
  int noutputs() const { return nports(true); }
  const Port& port(bool is_output, int index) const { return _ports[is_output][index]; }
  const Port& input(int index) const { return port(false, index); }
  const Port& output(int index) const { return port(true, index); }
  bool input_is_pull(int index) const { return has_port(false, index) && input(index).active(); }
  bool input_is_push(int index) const { return has_port(false, index) && !input(index).active(); }
  bool output_is_push(int index) const { return has_port(true, index) && output(index).active(); }
  bool output_is_pull(int index) const { return has_port(true, index) && !output(index).active(); }

  void output_push(int index, Packet* packet) const { output(index).push(packet); }
  void output_push_batch(int index, PacketBatch* batch) const { output(index).push_batch(batch); }
  PacketBatch* input_pull_batch(int index, unsigned max) const { return input(index).pull_batch(max); }
  /// These free the packets if there is no such output.
  void checked_output_push(int index, Packet* packet) const {
    has_port(true, index) ? output(index).push(packet) : packet->kill();
  }
  void checked_output_push_batch(int index, PacketBatch* batch) const {
    has_port(true, index) ? output(index).push_batch(batch) : batch->kill();
  }

  void add_read_handler(const String& name, ReadHandlerCallback callback, const void* user_data = nullptr,
                        uint32_t flags = 0);
  void add_read_handler(const String& name, ReadHandlerCallback callback, int user_data, uint32_t flags = 0);
  void add_write_handler(const String& name, WriteHandlerCallback callback, const void* user_data = nullptr,
                         uint32_t flags = 0);
  void add_write_handler(const String& name, WriteHandlerCallback callback, int user_data,
                         uint32_t flags = 0);
  void set_handler(const String& name, int flags, HandlerCallback callback, const void* read_data = nullptr,
                   const void* write_data = nullptr);
  void set_handler(const String& name, int flags, HandlerCallback callback, int read_data,
                   int write_data = 0);
  int set_handler_flags(const String& name, int set, int clear = 0);
  /// Handlers for a variable: an integer, bool, double, String, Timestamp, IPAddress or EtherAddress.
  template <typename T>
  void add_data_handlers(const String& name, int flags, T* variable);

  enum {
    TASKHANDLER_WRITE_SCHEDULED = 1,
    TASKHANDLER_WRITE_TICKETS = 2,
    TASKHANDLER_WRITE_HOME_THREAD =
        4,  // has no effect: the element's timers and descriptors would stay behind
    TASKHANDLER_WRITE_ALL = 7,
    TASKHANDLER_DEFAULT = 6,
  };
  /// Adds `scheduled`, `tickets` and `home_thread`.
  void add_task_handlers(Task* task, NotifierSignal* signal, int flags, const String& prefix = String());
  void add_task_handlers(Task* task, NotifierSignal* signal, const String& prefix = String()) {
    add_task_handlers(task, signal, TASKHANDLER_DEFAULT, prefix);
  }
  void add_task_handlers(Task* task, const String& prefix = String()) {
    add_task_handlers(task, nullptr, prefix);
  }

 private:
  friend class Router;
  friend class flowkeel::driver::Wiring;
  template <typename T>
  friend Element* flowkeel::driver::make_element();

  /// Which packet functions the class overrides.
  struct Overrides {
    bool push, pull, push_batch, pull_batch, simple_action_batch;
  };

  bool has_port(bool is_output, int index) const { return unsigned(index) < unsigned(nports(is_output)); }
  Handler& force_handler(const String& name);
  Packet* act_on(Packet* packet);

  Vector<Port> _ports[2];
  Overrides _overrides{};
  int _eindex = -1;
  int _home_thread = 0;
  Router* _router = nullptr;
  String _name, _landmark, _configuration;
  Vector<Handler*> _handlers;
};

namespace flowkeel::driver {

// &T::push has Element's member type only if T inherits it. A private override fails the test too.
#define FLOWKEEL_OVERRIDES(member) \
  (!requires { requires std::is_same_v<decltype(&T::member), decltype(&Element::member)>; })

template <typename T>
Element* make_element() {
  Element* element = new T;
  element->_overrides = {FLOWKEEL_OVERRIDES(push), FLOWKEEL_OVERRIDES(pull), FLOWKEEL_OVERRIDES(push_batch),
                         FLOWKEEL_OVERRIDES(pull_batch), FLOWKEEL_OVERRIDES(simple_action_batch)};
  return element;
}
#undef FLOWKEEL_OVERRIDES

using ElementFactory = Element* (*)();
/// Makes a class known under its class_name(). `prepare` runs once, before the first instance is made.
bool export_element(ElementFactory factory, void (*prepare)());

template <typename T>
void prepare_element() {
  if constexpr (requires { T::static_initialize(); }) T::static_initialize();
}

}  // namespace flowkeel::driver

#define FLOWKEEL_PASTE_(a, b) a##b
#define FLOWKEEL_PASTE(a, b) FLOWKEEL_PASTE_(a, b)
#define EXPORT_ELEMENT(Class)                                                         \
  [[maybe_unused]] static const bool FLOWKEEL_PASTE(exported_element_, __COUNTER__) = \
      ::flowkeel::driver::export_element(::flowkeel::driver::make_element<Class>,     \
                                         ::flowkeel::driver::prepare_element<Class>);
