# One chain at two sites that share its state. A flow may leave by one and return by the other. See docs/instances.md.
name: two-sites
protection: {mode: none}
sharing: {multicast: "239.76.0.1:7600"}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
sites:
  east:
    nodes: [e1, e2, e3]
  west:
    nodes: [w1, w2]
    inside:  {interface: lan, address: 198.18.1.253/24}
    outside: {interface: wan, address: 198.18.2.253/24}
functions:
  - {name: limit, type: limiter, rate: 500 Mbit/s}
  - name: fw
    type: firewall
    rules: edge.rules
    capacity: 65536
    instances: {min: 1, max: 3, packets: 50000}
  # Both sites' routers announce this address.
  - {name: nat, type: nat, address: 198.18.4.1, capacity: 65536}
  - {name: guard, type: guard, scan: {targets: 100}, flood: {packets: 200000}}
