# SMACv2 on the built-in simulator, with the schedule of the benchmark's authors.
env: sc2v2sim
env_args:
  map_name: protoss_5_vs_5

t_max: 10050000
test_interval: 10000
test_nepisode: 32
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
