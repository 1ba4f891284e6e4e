# CommNet (Sukhbaatar et al., 2016) under QMIX's learner.
name: commnet
learner: q_learner
mac: graph_mac
agent: commnet_rnn
mixer: qmix
