# edge.yaml under rollback recovery: one master runs every function, and a logger holds its input and snapshots.
name: edge
protection: {mode: rollback}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,  type: firewall, rules: edge.rules}
  - {name: mon, type: monitor}
  - {name: nat, type: nat}
