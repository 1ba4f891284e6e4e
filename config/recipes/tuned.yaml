# The quickest way to a trained team that we found for qmix and graphcomm: `with tuned`. It is not the papers' protocol.
optimizer: soap
lr: 3e-3
optim_alpha: 0.99
optim_eps: 1e-8
lr_anneal: 0.5
gamma: 0.98
td_lambda: 0.4
updates_per_episode: 0.0625
batch_size: 32
buffer_size: 1000
target_update_interval: 64
epsilon_anneal_time: 300000
overlap: true  # which plays 64 simulated battles at once, but no more copies of the real game than usual

test_interval: 50000
log_interval: 50000
