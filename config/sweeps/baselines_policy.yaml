# A check that MAPPO and IPPO learn two easy maps.
config: [mappo, ippo]
env_config: sc2sim
env_args.map_name: [2s3z, 3m]
t_max: 600000
test_interval: 25000
test_nepisode: 128
seed: 1
