# Three paths through one set of functions. The first class that has a flow decides.
name: policy
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,   type: firewall, rules: edge.rules}
  - {name: slow, type: limiter, rate: 20 Mbit/s}
  - {name: mon,  type: monitor}
  - {name: nat,  type: nat}
classes:
  - {name: voice,  protocol: udp, outside_port: [5060, 16384-32767], through: [fw, nat]}
  - {name: backup, protocol: tcp, outside_port: 873, through: [fw, slow, mon, nat]}
  - {name: rest,   through: [fw, mon, nat]}
