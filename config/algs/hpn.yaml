# HPN-QMIX (Hao et al., 2023): entity-wise input and output layers, under PyMARL2's protocol for QMIX.
name: hpn
learner: q_learner
mac: basic_mac
agent: hpn_rnn
mixer: qmix
obs_last_action: false
optimizer: adam
lr: 1e-3
optim_alpha: 0.999
optim_eps: 1e-8
td_lambda: 0.6
td_loss_coef: 0.5
batch_size: 128
updates_per_episode: 0.125
epsilon_anneal_time: 100000
