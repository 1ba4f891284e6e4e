env: rendezvous
env_args:
  n_agents: 3

t_max: 20000
test_nepisode: 100
