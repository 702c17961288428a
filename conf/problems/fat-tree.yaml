# Three functions on 16 small hosts, each with a replica in another rack, and a host to spare.
fat_tree: 4
defaults: {node: {cpu: 4, memory: 16}, link: 1000}
offerings:
  firewall: [{name: small, throughput: 100, cpu: 1, memory: 2}, {name: large, throughput: 400, cpu: 3, memory: 4}]
  ids: [{name: only, throughput: 80, cpu: 1, memory: 4}]
  nat: [{name: only, throughput: 500, cpu: 1, memory: 2}]
chain: {source: h0, target: h15, throughput: 350, functions: [firewall, ids, nat]}
protection: {replicas: 1, replica: {cpu: 0.25, memory: 1}, replication: 0.1, spare: true}
