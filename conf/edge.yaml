# An office's edge: firewall -> monitor -> NAT. Any one server may die.
name: edge
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,  type: firewall, rules: edge.rules}
  - {name: mon, type: monitor}
  - {name: nat, type: nat}
