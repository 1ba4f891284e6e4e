# Methods with and without communication under SMACv2's extended partial observability: only the first agent to see an
# enemy observes it. The team sizes are those of the benchmark's authors; the tuned recipe is not their protocol.
config: [graphcomm, qmix, tarmac, commnet]
env_config: sc2v2sim
recipe: tuned
env_args.map_name: [protoss_6_vs_5, terran_6_vs_5, zerg_6_vs_5]
env_args.prob_obs_enemy: 0
env_args.action_mask: false
t_max: 2050000
test_nepisode: 256
seed: 1..5
