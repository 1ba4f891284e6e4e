# GraphComm's Table 1 and Figure 3: 540 runs of 2.05M steps. For the real game, add --env-config=sc2.
config: [graphcomm, qmix, qatten, vdn, qtran, dgn, iql, coma, coma_gat]
env_config: sc2sim
env_args.map_name: [MMM2, 8m_vs_9m, 3s5z_vs_3s6z, 6h_vs_8z, 3s5z, MMM]
seed: 1..10
