# A tiny grid, to see a sweep and its report work in about a minute.
config: [graphcomm, qmix]
env_config: sc2sim
env_args.map_name: 3m
seed: 1..3
t_max: 12000
test_interval: 1000
epsilon_anneal_time: 5000
target_update_interval: 50
