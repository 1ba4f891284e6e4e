# Statistics from public runs of SMAC on the real StarCraft II 4.10, with SMAC's default settings.
# Sources are GitHub repositories whose Sacred logs were pooled.

# Training statistics while exploration was almost total: the pool with the highest mean epsilon among those with
# 500 episodes, or else the largest. Each statistic is [mean, standard error], where one is known.
random_team:
  MMM2:
    {epsilon: 0.983, episodes: 800, return: [1.8, 0.0139], ep_length: [38.251, 0],
     sources: [YoungTMC/feat-pymarl3]}
  8m_vs_9m:
    {epsilon: 0.98, episodes: 2632, return: [1.658, 0.0148], ep_length: [30.695, 0.1433],
     sources: [YoungTMC/feat-pymarl3]}
  3s5z:
    {epsilon: 0.981, episodes: 976, return: [4.439, 0.0245], ep_length: [52.223, 0.3578],
     sources: [YoungTMC/feat-pymarl3]}
  3m:
    {epsilon: 0.951, episodes: 2283, return: [1.607, 0.018], ep_length: [26.472, 0.2887],
     sources: [TipD4/HYGMA, YoungTMC/feat-pymarl3]}
  6h_vs_8z:
    {epsilon: 0.983, episodes: 16825, return: [5.421, 0.0062], ep_length: [23.304, 0.0214],
     sources: [YoungTMC/feat-pymarl3, lovewilling0923/pymarl-rlc]}
  2s3z:
    {epsilon: 0.974, episodes: 600, return: [3.995, 0.0339], ep_length: [50.882, 0],
     sources: [YoungTMC/feat-pymarl3]}
  10m_vs_11m:
    {epsilon: 0.983, episodes: 952, return: [1.734, 0.0127], ep_length: [31.845, 0],
     sources: [YoungTMC/feat-pymarl3]}
  3s_vs_5z:
    {epsilon: 0.948, episodes: 1024, return: [3.266, 0.0203], ep_length: [50.089, 0.35],
     sources: [12sanren/pymarl2-ctds, GuntherCentralPerkRing/SMAC_Experiments, YoungTMC/feat-pymarl3]}
  2s_vs_1sc:
    {epsilon: 0.902, episodes: 3340, return: [1.535, 0.0499], ep_length: [123.991, 3.2064],
     sources: [lovewilling0923/pymarl-rlc]}
  corridor:
    {epsilon: 0.949, episodes: 864, return: [3.217, 0.0208], ep_length: [35.093, 0],
     sources: [GuntherCentralPerkRing/SMAC_Experiments, YoungTMC/feat-pymarl3]}
  2c_vs_64zg:
    {epsilon: 0.986, episodes: 616, return: [9.748, 0.0628], ep_length: [32.795, 0],
     sources: [YoungTMC/feat-pymarl3]}
  25m:
    {epsilon: 0.904, episodes: 251, return: [2.22, 0.0219], ep_length: [39.916, 0],
     sources: [Envoutante/humarl]}
  bane_vs_bane:
    {epsilon: 0.904, episodes: 8655, return: [19.266, 0.0192], ep_length: [24.31, 0.289],
     sources: [Togmm/pymarl-monotone-qmix]}
  2m_vs_1z:
    {epsilon: 0.949, episodes: 1008, return: [1.687, 0.0245], ep_length: [40.21, 0],
     sources: [YoungTMC/feat-pymarl3]}
  so_many_baneling:
    {epsilon: 0.98, episodes: 1784, return: [14.005, 0.0564], ep_length: [22.618, 0],
     sources: [YoungTMC/feat-pymarl3]}

# Test win rates of QMIX under PyMARL's settings: [lowest, median, highest] over runs of the mean of the five tests
# nearest each step.
qmix:
  MMM2:
    runs: 10
    sources: [Togmm/pymarl-monotone-qmix, lovewilling0923/pymarl-rlc, miruyoun/PyMARL_RL_Project]
    win_rate:
      250000: [0.0, 0.0, 0.006]
      500000: [0.0, 0.0, 0.013]
      1000000: [0.0, 0.103, 0.381]
      2000000: [0.0, 0.691, 0.919]
  8m_vs_9m:
    runs: 5
    sources: [lovewilling0923/pymarl-rlc]
    win_rate:
      250000: [0.013, 0.025, 0.212]
      500000: [0.056, 0.181, 0.619]
      1000000: [0.388, 0.556, 0.912]
      2000000: [0.594, 0.662, 0.919]
  3s5z:
    runs: 11
    sources: [Togmm/pymarl-monotone-qmix, lovewilling0923/pymarl-rlc]
    win_rate:
      250000: [0.175, 0.375, 0.613]
      500000: [0.575, 0.675, 0.806]
      1000000: [0.838, 0.906, 0.944]
      2000000: [0.906, 0.944, 0.975]
  6h_vs_8z:
    runs: 5
    sources: [lovewilling0923/pymarl-rlc]
    win_rate:
      250000: [0.0, 0.0, 0.0]
      500000: [0.0, 0.0, 0.0]
      1000000: [0.0, 0.0, 0.0]
      2000000: [0.0, 0.006, 0.006]
  2s3z:
    runs: 9
    sources: [Togmm/pymarl-monotone-qmix, lovewilling0923/pymarl-rlc, miruyoun/PyMARL_RL_Project]
    win_rate:
      250000: [0.456, 0.594, 0.812]
      500000: [0.713, 0.919, 0.969]
      1000000: [0.944, 0.975, 0.994]
      2000000: [0.963, 0.969, 0.988]

# Win rates of smac's scripted team in the SMAC paper (arXiv 1902.04043). They are from game 4.6.2, and second-hand.
scripted_team:
  {2s_vs_1sc: 0, 2s3z: 0.90, 3s5z: 0.42, 1c3s5z: 0.81, 10m_vs_11m: 0.12, 2c_vs_64zg: 0, bane_vs_bane: 0.43, 5m_vs_6m: 0,
   3s_vs_5z: 0, 3s5z_vs_3s6z: 0, 6h_vs_8z: 0, 27m_vs_30m: 0, MMM2: 0, corridor: 0}

# SMACv2: the first logging window of public epsilon-greedy runs, weighted by their episodes. The runs on terran_5_vs_5
# have sight 9 and range 6 for all units. Two of them do not name their game version.
smacv2_random_team:
  protoss_5_vs_5:
    {epsilon: 0.86, episodes: 1273, ep_length: 55.5, dead_enemies: 0.41, use_unit_ranges: true,
     game_versions: ['4.10', '4.6.2'], sources: [2955723069/epymarl, ledvincent/SMAC_v2]}
  protoss_10_vs_10:
    {epsilon: 0.81, episodes: 677, ep_length: 59.2, dead_enemies: 1.36, use_unit_ranges: true,
     game_versions: ['4.6.2'], sources: [2955723069/epymarl]}
  terran_5_vs_5:
    {epsilon: 0.94, episodes: 1666, ep_length: 42.5, dead_enemies: 0.22, use_unit_ranges: false,
     game_versions: ['4.10'], sources: [JonasWild/epymarl, YoungTMC/feat-pymarl3]}
  terran_10_vs_10:
    {epsilon: 0.81, episodes: 1749, ep_length: 45.8, dead_enemies: 0.87, use_unit_ranges: true,
     game_versions: ['4.6.2'], sources: [2955723069/epymarl]}
  zerg_10_vs_10:
    {epsilon: 0.81, episodes: 605, ep_length: 33.1, dead_enemies: 3.87, use_unit_ranges: true,
     game_versions: ['4.6.2'], sources: [2955723069/epymarl]}
