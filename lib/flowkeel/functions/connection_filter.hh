// The stateful firewall: rules decide a connection's first packet, and the table the rest.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>
#include <flowkeel/functions/rules.hh>

namespace flowkeel {

class ConnectionFilter {
 public:
  struct Connection {
    FlowKey flow;  // inside end first
    TcpProgress progress;

    FlowKey key(unsigned) const { return flow; }
    void describe(auto& field) {
      field("flow", flow);
      field("progress", progress);
    }
  };

  Rules rules;
  Timeouts timeouts;
  Table<Connection> connections;

  void process(Direction direction, std::span<Work> batch);

 private:
  Drop decide(Direction direction, const Work& work);
  Drop admit(Direction direction, const Flow& flow);
};

}  // namespace flowkeel
