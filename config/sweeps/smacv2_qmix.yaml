# QMIX on SMACv2's three 5_vs_5 scenarios with the settings of the benchmark's authors (benellis3/pymarl2), to 2M of
# their 10M steps. For the real game, add --env-config=sc2v2.
config: qmix
env_config: sc2v2sim
env_args.map_name: [protoss_5_vs_5, terran_5_vs_5, zerg_5_vs_5]
t_max: 2050000
optimizer: adam
lr: 1e-3
optim_eps: 1e-8
td_lambda: 0.4
td_loss_coef: 0.5
batch_size: 128
buffer_size: 5000
batch_size_run: 4
updates_per_episode: 0.25  # one update after each rollout of 4 episodes
target_update_interval: 200
epsilon_anneal_time: 100000
seed: 1..3
