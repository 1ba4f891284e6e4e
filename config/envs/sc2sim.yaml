# SMAC on the built-in simulator, with the schedule of the SMAC and GraphComm papers.
env: sc2sim
env_args:
  map_name: 3m

t_max: 2050000
test_interval: 10000
test_nepisode: 32
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
