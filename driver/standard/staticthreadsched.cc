/*
=c
StaticThreadSched(ELEMENT THREAD, ...)

=s information
puts elements on threads

=d
Runs each ELEMENT's tasks, timers and descriptors on that thread, counted from 0. A compound's name stands for
everything in it. Other elements stay on thread 0. A packet is processed by the thread that pushes or pulls it.

A THREAD that does not exist draws a warning and wraps round; a negative one counts back from the last.
*/
#include <click/args.hh>
#include <click/master.hh>

namespace flowkeel::driver {
namespace {

class StaticThreadSched final : public Element {
 public:
  const char* class_name() const override { return "StaticThreadSched"; }
  int configure_phase() const override { return CONFIGURE_PHASE_FIRST; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    const int nthreads = master()->nthreads();
    for (const String& argument : conf) {
      String target;
      int thread = 0;
      Vector<String> words;
      cp_spacevec(argument, words);
      if (Args(words, this, errh).read_mp("ELEMENT", AnyArg(), target).read_mp("THREAD", thread).complete() <
          0)
        return -1;
      if (thread >= nthreads) errh->warning("%s: there is no thread %d; see -j", target.c_str(), thread);
      const Vector<Element*> elements = named(target);
      if (elements.empty()) return errh->error("no element named '%s'", target.c_str());
      for (Element* element : elements)
        router()->set_home_thread_id(element, (thread % nthreads + nthreads) % nthreads);
    }
    return 0;
  }

 private:
  Vector<Element*> named(const String& target) const {
    if (Element* element = router()->find(target, this)) return {element};
    const String prefix = name().substring(0, name().find_right('/') + 1) + target + "/";
    Vector<Element*> inside;
    for (Element* element : router()->elements())
      if (element->name().starts_with(prefix)) inside.push_back(element);
    return inside;
  }
};

EXPORT_ELEMENT(StaticThreadSched)

}  // namespace
}  // namespace flowkeel::driver
