# MAPPO (Yu et al., 2022), with its settings for hard maps. The authors use epochs=15 on easy ones.
name: mappo
learner: mappo_learner
action_selector: multinomial
mac: basic_mac
agent: mappo_rnn
critic: recurrent_value
