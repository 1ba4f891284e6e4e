# SMAC on the real StarCraft II, with the schedule of the SMAC and GraphComm papers. See install_sc2.sh.
env: sc2
env_args:
  map_name: 3m

t_max: 2050000
test_interval: 10000
test_nepisode: 32
log_interval: 10000
runner_log_interval: 10000
learner_log_interval: 10000
