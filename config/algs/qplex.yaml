# QPLEX (Wang et al., 2021).
name: qplex
learner: q_learner
mac: basic_mac
agent: rnn
mixer: dmaq
