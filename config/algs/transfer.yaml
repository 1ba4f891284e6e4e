# TRANSFER (Agarwal et al., 2019): PPO with three rounds of dot-product attention.
name: transfer
learner: ppo_learner
action_selector: multinomial
mac: graph_mac
agent: transfer
obs_last_action: false
obs_agent_id: false
critic_hidden_dim: 128
