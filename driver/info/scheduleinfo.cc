/*
=c
ScheduleInfo(ELEMENT SHARE, ...)

=s information
sets how often elements' tasks run

=d
While they have work, tasks on one thread run in proportion to their elements' shares. A SHARE is a real number;
the default is 1, and the effective range is 1/1024 to 32.

A compound's share multiplies those given inside it. A ScheduleInfo further out that names `compound/inner'
overrides both. An ELEMENT that does not exist draws a warning.

=e
  a :: InfiniteSource -> Discard;
  b :: InfiniteSource -> Discard;
  ScheduleInfo(a 2, b 0.5);   // a runs four times as often as b
*/
#include <algorithm>
#include <click/nameinfo.hh>
#include <click/router.hh>

#include "driver/api/compound_names.hh"

namespace flowkeel::driver {
namespace {

class TaskShares final : public Element {
 public:
  const char* class_name() const override { return "ScheduleInfo"; }
  int configure_phase() const override { return CONFIGURE_PHASE_INFO; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    for (const String& argument : conf) {
      String target;
      double share = 1;
      Vector<String> words;
      cp_spacevec(argument, words);
      if (words.empty()) continue;
      if (Args(words, this, errh).read_mp("ELEMENT", AnyArg(), target).read_mp("SHARE", share).complete() < 0)
        return -1;
      if (share < 0) return errh->error("%s: a share cannot be negative", target.c_str());
      if (!exists(compound_prefix(name()) + target)) errh->warning("no element named '%s'", target.c_str());
      NameInfo::define(NameInfo::T_SCHEDULEINFO, this, target, &share, sizeof share);
    }
    return 0;
  }

 private:
  bool exists(const String& full_name) const {
    const String inside = full_name + "/";
    return router()->find(full_name) || std::ranges::any_of(router()->elements(), [&](const Element* other) {
             return other->name().starts_with(inside);
           });
  }
};

EXPORT_ELEMENT(TaskShares)

}  // namespace
}  // namespace flowkeel::driver
