# The controller chooses the firewall's instances and their nodes, to carry this much. See docs/placement.md.
name: planned
throughput: 150 Mbit/s
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - name: fw
    type: firewall
    rules: edge.rules
    offerings: [{name: one-core, throughput: 100 Mbit/s, cpu: 1}]
  - {name: nat, type: nat, offerings: [{name: half-core, throughput: 500 Mbit/s, cpu: 0.5}]}
