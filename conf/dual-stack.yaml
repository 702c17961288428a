# IPv4 and IPv6 behind an upstream router. The firewall and the monitor see both; the NAT has only an IPv4 address.
name: dual
protection: {mode: chain, failures: 1}
inside:
  interface: lan
  address: [198.18.1.254/24, "fd00:1::fe/64"]
outside:
  interface: wan
  address: [198.18.2.254/24, "fd00:2::fe/64"]
  gateway: [198.18.2.1, "fe80::1"]
functions:
  - {name: fw,  type: firewall, rules: edge.rules}
  - {name: mon, type: monitor}
  - {name: nat, type: nat}
