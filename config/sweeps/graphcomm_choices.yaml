# A quick base for trying what GraphComm's paper leaves open, as in `with graph_skip=False`. It is not the paper's protocol.
config: graphcomm
env_config: sc2sim
recipe: tuned
env_args.map_name: 8m_vs_9m
test_interval: 100000
test_nepisode: 256
seed: 1
