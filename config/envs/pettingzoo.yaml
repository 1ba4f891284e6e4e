# A cooperative PettingZoo parallel environment with discrete actions.
env: pettingzoo
env_args:
  module: mpe2.simple_spread_v4

t_max: 2050000
test_interval: 50000
test_nepisode: 100
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
