#pragma once

#include "elements/rollback/rollbackpart.hh"

namespace flowkeel {

/*
=c
InputLogger(NODE)

=s flowkeel
logs packets and passes them to the master

=d
Inputs 0 and 1 take IP packets from the inside and the outside. While its node is the logger, each is kept until a
snapshot covers it, and is sent to the master reliably and in order. When the log is full, packets are dropped.
On any other node they all are.

The optional output gets a copy of each packet that is quarantined, because two masters have died of it.

Keywords:

  NODE  The RollbackNode.
*/
class InputLogger final : public RollbackPart {
 public:
  InputLogger() : RollbackPart(RollbackNode::kInputLogger) {}

  const char* class_name() const override { return "InputLogger"; }
  const char* port_count() const override { return "2/0-1"; }

 private:
  void receive(int port, Packet* first) override { _node->steer(port, first); }
};

/*
=c
OutputLogger(NODE)

=s flowkeel
releases the master's packets once a replay would make them again

=d
Outputs 0 and 1 send IP packets to the inside and the outside. A packet leaves once, in its shard's order, when the
logger has every PAL that it depends on.

The optional output 2 gets each packet that a replay made again and that had already left.

Keywords:

  NODE  The RollbackNode.
*/
class OutputLogger final : public RollbackPart {
 public:
  OutputLogger() : RollbackPart(RollbackNode::kOutputLogger) {}

  const char* class_name() const override { return "OutputLogger"; }
  const char* port_count() const override { return "0/2-3"; }
};

}  // namespace flowkeel
