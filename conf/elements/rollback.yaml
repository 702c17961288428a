# The annotated examples under `mode: rollback`. In this folder, first run: flowkeel-c++ *.cc -o examples.uo
name: examples
protection: {mode: rollback}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,       type: firewall, rules: ../edge.rules}
  - {name: examples, click: examples.click, packages: [examples.uo]}
  - {name: nat,      type: nat}
