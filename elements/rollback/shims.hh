#pragma once

#include "elements/rollback/rollbackpart.hh"

namespace flowkeel {

/*
=c
FromLogger(NODE)

=s flowkeel
the master's input, in place of a device

=d
While its node is the master, output 0 sends the logged packets that are going out and output 1 those that are
coming in, each on its shard's thread. They start at the IP header, already checked and annotated.

Keywords:

  NODE  The RollbackNode.
*/
class FromLogger final : public RollbackPart {
 public:
  FromLogger() : RollbackPart(RollbackNode::kFromLogger) {}

  const char* class_name() const override { return "FromLogger"; }
  const char* port_count() const override { return "0/2"; }
};

/*
=c
ToLogger(NODE)

=s flowkeel
the master's output, in place of a device

=d
Input 0 takes IP packets that are going out and input 1 those that are coming in. They go to the logger with the
PALs of the transaction that made them. A packet that arrives outside any transaction could not be made again, and
is dropped as `unlogged`.

Keywords:

  NODE  The RollbackNode.
*/
class ToLogger final : public RollbackPart {
 public:
  ToLogger() : RollbackPart(RollbackNode::kToLogger) {}

  const char* class_name() const override { return "ToLogger"; }
  const char* port_count() const override { return "2/0"; }

 private:
  void receive(int port, Packet* first) override { _node->collect(Direction(port), first); }
};

}  // namespace flowkeel
