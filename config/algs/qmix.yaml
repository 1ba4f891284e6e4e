# QMIX (Rashid et al., 2018).
name: qmix
learner: q_learner
mac: basic_mac
agent: rnn
mixer: qmix
