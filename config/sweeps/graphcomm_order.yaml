# The two orders of GraphComm's layers, under the protocol of its Table 1.
config: graphcomm
env_config: sc2sim
env_args.map_name: 8m_vs_9m
graph_layers: [both, reversed]
seed: 1..2
