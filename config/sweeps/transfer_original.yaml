# TRANSFER with the PPO settings of its own code (sumitsk/marl_transfer), in place of those tuned for SGA-RL.
config: transfer
env_config: formation
env_args.scenario: b
optimizer: adam
lr: 1e-4
anneal: false
gamma: 0.99
gae_lambda: 0.95
epochs: 4
minibatch_steps: 128
seed: 1
