# SGA-RL's formation task. Each scenario has its own t_max.
env: formation
env_args:
  scenario: a

t_max: null
test_interval: 400000
test_nepisode: 1000
log_interval: 400000
runner_log_interval: 100000
learner_log_interval: 100000
