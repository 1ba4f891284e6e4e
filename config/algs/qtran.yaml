# QTRAN-base (Son et al., 2019).
name: qtran
learner: qtran_learner
mac: basic_mac
agent: rnn
mixer: qtran_base
