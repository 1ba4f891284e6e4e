# Values from Blizzard's game data for build 4.10.0.75689 (SC2Mapster/SC2GameData, commit db03e82a).
# Weapons, and the enemy's stock units, have that build's ladder values. The agents' units, which the maps
# define, keep those of the Liberty mod; `enemy_overrides` lists what differs. docs/simulator.md gives the evidence.
# cooldown_divisor is from oxwhirl/smac. Distances are in cells, times in game seconds, angles in degrees.

marine:
  {health: 45, radius: 0.375, speed: 2.25, attributes: [light, biological], cooldown_divisor: 15,
   weapon: {damage: 6, range: 5, period: 0.8608, damage_point: 0.05, backswing: 0.75, hits_air: true}}

marauder:
  {health: 125, armor: 1, radius: 0.5625, speed: 2.25, attributes: [armored, biological], cooldown_divisor: 25,
   weapon: {damage: 10, bonus: 10, bonus_against: armored, range: 6, period: 1.5, damage_point: 0, backswing: 0,
            projectile_speed: 20}}

medivac:
  {health: 150, armor: 1, radius: 0.75, speed: 2.75, acceleration: 2.3125, moves: in_air,
   attributes: [armored, mechanical], cooldown_divisor: 200, enemy_overrides: {speed: 2.5, acceleration: 2.25},
   healer: {rate: 9, cost: 0.33, range: 4, scan_range: 6, autocast_energy: 5,
            energy: 50, max_energy: 200, energy_regen: 0.5625}}

stalker:
  {health: 80, shield: 80, armor: 1, radius: 0.625, speed: 2.9531, attributes: [armored, mechanical],
   cooldown_divisor: 35,
   weapon: {damage: 13, bonus: 5, bonus_against: armored, range: 6, period: 1.87, damage_point: 0.167,
            backswing: 0.5, hits_air: true, projectile_speed: 18.75}}

zealot:
  {health: 100, shield: 50, armor: 1, radius: 0.5, speed: 2.25, attributes: [light, biological], cooldown_divisor: 22,
   weapon: {damage: 8, hits: 2, hit_gap: 0.28, range: 0.1, period: 1.2, damage_point: 0, backswing: 0.5}}

hydralisk:
  {health: 80, health_regen: 0.2734, radius: 0.625, speed: 2.25, attributes: [light, biological], cooldown_divisor: 10,
   enemy_overrides: {health: 90},
   weapon: {damage: 12, range: 5, period: 0.825, damage_point: 0.208, backswing: 0.5, hits_air: true,
            projectile_speed: 40, melee_range: 0.5, melee_damage_point: 0.3}}

# The beams sweep for 0.31 s and deal damage 0.25 s later; beam_delay is the mean. The turret aims at once.
colossus:
  {health: 200, shield: 150, armor: 1, radius: 1, speed: 2.25, turn_rate: 2880, moves: over_cliffs,
   attributes: [armored, mechanical], cooldown_divisor: 24,
   weapon: {damage: 10, bonus: 5, bonus_against: light, range: 7, range_slop: 0, period: 1.5, damage_point: 0.0832,
            backswing: 0.5, beams: 2, sweep_time: 0.312, beam_delay: 0.406, beam_reach: 1.25, splash_radius: 0.15,
            has_turret: true}}

zergling:
  {health: 35, health_regen: 0.2734, radius: 0.375, speed: 2.9531, attributes: [light, biological],
   cooldown_divisor: 11, weapon: {damage: 5, range: 0.1, period: 0.696, damage_point: 0.167, backswing: 0.5}}

baneling:
  {health: 30, health_regen: 0.2734, radius: 0.375, speed: 2.5, attributes: [biological], cooldown_divisor: 1,
   weapon: {damage: 20, bonus: 15, bonus_against: light, structure_damage: 80, range: 0.25, period: 0.833,
            damage_point: 0, backswing: 0.5, explodes: true, splash_radius: 2.2}}

# It stands on creep, so it loses no health. smac has no divisor for it: this one is its period in loops.
spine_crawler:
  {health: 300, health_regen: 0.2734, armor: 2, radius: 0.875, speed: 0, turn_rate: 360,
   attributes: [armored, biological, structure], cooldown_divisor: 30,
   weapon: {damage: 25, bonus: 5, bonus_against: armored, range: 7, range_slop: 0, period: 1.85, damage_point: 0.3332,
            backswing: 0.5, projectile_speed: 12}}
