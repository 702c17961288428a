# One firewall is too small for this chain. See docs/placement.md.
nodes: {a: {cpu: 8}, b: {cpu: 8}, c: {cpu: 0}}
links: [{between: [a, b], capacity: 130}, {between: [b, c], capacity: 130}]
offerings: {firewall: [{name: small, throughput: 100, cpu: 1}]}
chain: {source: a, target: c, throughput: 120, functions: [firewall]}
weights: {cpu: 1, bandwidth: 0.01}
