# SGA-RL's Tables I to IV and Figure 5. The paper does not say how many seeds it used.
config: [sga, transfer, maddpg]
env_config: formation
env_args.scenario: [a, b, c, d]
seed: 1..3
