# COMA-GAT (Su et al., 2020): COMA with an actor that communicates.
name: coma_gat
learner: coma_learner
mac: graph_mac
agent: gat
action_selector: multinomial
epsilon_start: 0.5
epsilon_finish: 0.01
epsilon_anneal_time: 100000
