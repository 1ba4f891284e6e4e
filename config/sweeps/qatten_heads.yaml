# QAtten's two public forms, under the protocol of GraphComm's Table 1.
config: qatten
env_config: sc2sim
env_args.map_name: MMM2
weighted_heads: [true, false]
seed: 1
