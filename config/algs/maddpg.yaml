# MADDPG (Lowe et al., 2017), with Gumbel-softmax actions and weights that all agents share.
name: maddpg
learner: maddpg_learner
action_selector: multinomial
mac: basic_mac
agent: mlp
obs_last_action: false

optimizer: adam
optim_alpha: 0.999
lr: 1e-3
grad_norm_clip: 0.5
gamma: 0.95
critic_hidden_dim: 64
batch_size: 16
buffer_size: 10000
updates_per_episode: 0.5
target_update_interval: 2
target_update_rate: 0.01
