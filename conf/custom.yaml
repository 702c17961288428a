# A function of your own between the firewall and the NAT.
name: custom
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,    type: firewall, rules: edge.rules}
  - {name: tally, click: functions/tally.click}
  - {name: nat,   type: nat}
