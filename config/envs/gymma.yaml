# A multi-agent Gymnasium task, with EPyMARL's schedule.
env: gymma
env_args:
  key: lbforaging:Foraging-8x8-2p-3f-v3

t_max: 2050000
test_interval: 50000
test_nepisode: 100
log_interval: 50000
runner_log_interval: 10000
learner_log_interval: 10000
