# TarMAC (Das et al., 2019) under QMIX's learner.
name: tarmac
learner: q_learner
mac: graph_mac
agent: tarmac_rnn
mixer: qmix
