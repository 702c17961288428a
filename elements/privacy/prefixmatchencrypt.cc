#include "elements/privacy/prefixmatchencrypt.hh"

#include <click/confparse.hh>
#include <click/error.hh>

namespace flowkeel {

int PrefixMatchEncrypt::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (_recipe.read(conf, this, errh) < 0) return -1;
  std::string fault = fault_in([&] {
    _gateway = std::make_shared<privacy::Gateway>(_recipe.make(), threaded(), Timestamp::recent().sec());
  });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

int PrefixMatchEncrypt::initialize(ErrorHandler* errh) {
  _timer.initialize(this);
  if (!_gateway->capture) _timer.schedule_after_sec(1);
  return PrefixMatchHalf::initialize(errh);
}

void PrefixMatchEncrypt::take_state(Element* old, ErrorHandler* errh) {
  auto* before = static_cast<PrefixMatchEncrypt*>(old->cast(class_name()));
  if (before == nullptr) return;
  if (before->_reload.valid()) before->_reload.wait();
  std::string fault = fault_in([&] {
    before->_gateway->install(_gateway->current().setup);
    _gateway = before->_gateway;
  });
  if (!fault.empty()) errh->warning("flows are not kept: %s", fault.c_str());
}

void PrefixMatchEncrypt::expire_fragments(uint64_t now) {
  _gateway->clear_fragments.expire(now);
  _gateway->sealed_fragments.expire(now);
}

void PrefixMatchEncrypt::run_timer(Timer*) {
  expire_fragments(Timestamp::recent_steady().msecval());
  _timer.schedule_after_sec(1);
}

int PrefixMatchEncrypt::reload(const String& text, ErrorHandler* errh) {
  if (reload_status() == "pending") return errh->error("the last reload is still pending");
  Vector<String> conf;
  cp_argvec(text, conf);
  GatewayRecipe recipe = conf.empty() ? _recipe : GatewayRecipe();
  if (!conf.empty() && recipe.read(conf, this, errh) < 0) return -1;
  std::string fault = fault_in([&] {
    _reload = in_background([this, recipe = std::move(recipe)] {
      return fault_in([&] {
        _gateway->install(recipe.make());
        _recipe = recipe;
      });
    });
  });
  return fault.empty() ? 0 : errh->error("cannot start a thread to load the files: %s", fault.c_str());
}

std::string PrefixMatchEncrypt::reload_status() const { return status_of(_reload); }

void PrefixMatchEncrypt::add_handlers() {
  PrefixMatchHalf::add_handlers();
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::flows>("flows");
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::evictions>("evictions");
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::memory>("memory");
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::version>("version");
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::key_id>("key_id");
  add_reader<PrefixMatchEncrypt, &PrefixMatchEncrypt::reload_status>("reload_status");
  add_write_handler(
      "reload",
      [](const String& text, Element* self, void*, ErrorHandler* errh) {
        return static_cast<PrefixMatchEncrypt*>(self)->reload(text, errh);
      },
      0);
  add_write_handler(
      "flush",
      [](const String&, Element* self, void*, ErrorHandler*) {
        static_cast<PrefixMatchEncrypt*>(self)->expire_fragments(UINT64_MAX);
        return 0;
      },
      0);
}

EXPORT_ELEMENT(PrefixMatchEncrypt)

}  // namespace flowkeel
