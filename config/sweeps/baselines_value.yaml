# A check that the value-based baselines learn two easy maps. It uses the tuned recipe, not their papers' protocols.
config: [hpn, tarmac, commnet, qplex]
env_config: sc2sim
recipe: tuned
env_args.map_name: [2s3z, 3m]
t_max: 400000
epsilon_anneal_time: 100000
test_interval: 25000
test_nepisode: 128
seed: 1
