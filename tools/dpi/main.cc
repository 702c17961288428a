// flowkeel-dpi JOB OPTIONS: the parts of `flowkeel ids` and `flowkeel bench` that need native code.
#include "tools/dpi/job.hh"

#include <csignal>

int main(int count, char** words) {
  using namespace flowkeel::dpi::tool;
  constexpr std::pair<std::string_view, void (*)(const Options&)> kJobs[] = {
      {"regex", check_regexes},     {"choices", make_choices},
      {"garble", garble},           {"evaluate", evaluate},
      {"client", run_client},       {"server", run_server},
      {"middlebox", run_middlebox}, {"time-tokens", time_tokens},
      {"time-events", time_events}, {"time-inspection", time_inspection}};
  std::signal(SIGPIPE, SIG_IGN);
  try {
    for (auto [name, job] : kJobs) {
      if (count != 3 || name != words[1]) continue;
      job(Options(words[2]));
      return 0;
    }
    throw flowkeel::dpi::Error("this program is for `flowkeel ids` to run");
  } catch (const flowkeel::dpi::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
