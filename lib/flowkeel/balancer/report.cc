#include <flowkeel/balancer/report.hh>

namespace flowkeel::balancer {
namespace {

const char* state_of(const Backend& backend, const Account& account) {
  if (account.down) return "down";
  if (backend.weight != 0) return "up";
  return account.connections != 0 ? "draining" : "drained";
}

}  // namespace

std::string report_backends(const Prober& prober, std::span<const Ledger* const> ledgers) {
  std::shared_ptr<const Plan> plan = prober.plan();
  std::unordered_map<MemberKey, Account, PlainHash> totals;
  std::vector<MemberKey> removed;
  for (const Ledger* ledger : ledgers) {
    ledger->for_each([&](const Account& account) {
      Account& total = totals[account.member];
      if (total.connections == 0 && account.connections != 0 && !plan->has(account.member))
        removed.push_back(account.member);
      total.connections += account.connections;
      total.down = total.down || account.down;
    });
  }

  std::string text;
  auto add_line = [&](const std::string& service, const Backend& backend, const char* state,
                      const MemberKey& key) {
    text += service + " " + to_string(backend.endpoint) + " " + std::to_string(backend.weight) + " " + state +
            " " + std::to_string(totals[key].connections) + " " + name(prober.last_result(key)) + "\n";
  };
  for (const Service& service : plan->services()) {
    for (const Backend& backend : service.backends) {
      MemberKey member = service.member(backend.endpoint);
      add_line(service.name, backend, state_of(backend, totals[member]), member);
    }
  }
  for (const MemberKey& member : removed) {
    const Service* service = plan->service_for(member.reversed());
    std::string gone =
        protocol_name(member.protocol()) + "/" + to_string({member.source(), member.source_port()});
    add_line(service != nullptr ? service->name : gone,
             {{member.destination(), member.destination_port()}, 0}, "removed", member);
  }
  return text;
}

}  // namespace flowkeel::balancer
