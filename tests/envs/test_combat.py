"""Constructed battles, with expected values derived from the game's data."""

import math

import numpy as np
import pytest

from graphmarl.envs.smac.records import FIRST_TARGET, NO_OP, NO_TARGET, STOP
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator

FIRST_ENV = np.array([0])
NORTH, SOUTH, EAST, WEST = range(2, 6)
# Indices in the unit list of each map.
MARAUDER, MARINE, MEDIVAC, ENEMY_MARINE, ENEMY_MARAUDER, ENEMY_MEDIVAC = 0, 2, 9, 10, 17, 19  # MMM
STALKER, ZEALOT, ENEMY_STALKER, ENEMY_ZEALOT = 0, 2, 5, 7  # 2s3z


class BattleFixture:
    """A battle with only the units in `positions`, all facing east. Enemies stay idle unless `hostile`."""

    def __init__(self, map_name, positions, hostile=False):
        self.simulator = SmacSimulator(SimulatorSettings(map_name=map_name), n_envs=1, seed=0)
        self.simulator.reset(FIRST_ENV)
        self.units, self.n_agents = self.simulator.units[0], self.simulator.info.n_agents
        self.units["health"][[index for index in range(len(self.units)) if index not in positions]] = 0
        self.units["has_goal"], self.units["facing_x"], self.units["facing_y"], self.units["speed"] = False, 1, 0, 0
        self.units["target"] = NO_TARGET
        if not hostile:
            self.units["scan_delay"] = self.units["cooldown"] = np.where(self.units["is_enemy"], 1e9, 0)
            self.units["max_speed"][self.n_agents :] = 0
        for index, position in positions.items():
            self.units["x"][index], self.units["y"][index] = position

    def get_attack_action(self, enemy):
        return FIRST_TARGET + enemy - self.n_agents

    def run_loops(self, loops, orders=None):
        actions = [(orders or {}).get(agent, NO_OP) for agent in range(self.n_agents)]
        self.simulator.run_game_loops(FIRST_ENV, np.array([actions]), loops)

    def get_hit_points(self, index):
        return self.units["health"][index] + self.units["shield"][index]

    def get_position(self, index):
        return self.units["x"][index], self.units["y"][index]

    def record_hits(self, victim, loops, orders):
        """The (loop, damage) of each hit on `victim` while `orders` are repeated every loop."""
        hits = []
        for loop in range(loops):
            before = self.get_hit_points(victim)
            self.run_loops(1, orders)
            if self.get_hit_points(victim) < before:
                hits.append((loop, before - self.get_hit_points(victim)))
        return hits


@pytest.mark.parametrize(
    ("map_name", "attacker", "victim", "shield", "damage"),
    [
        ("MMM", MARINE, ENEMY_MARINE, 0, 6),
        ("MMM", MARINE, ENEMY_MARAUDER, 0, 6 - 1),
        ("MMM", MARINE, ENEMY_MEDIVAC, 0, 6 - 1),
        ("MMM", MARAUDER, ENEMY_MARINE, 0, 10),
        ("MMM", MARAUDER, ENEMY_MARAUDER, 0, 10 + 10 - 1),
        ("2s3z", STALKER, ENEMY_STALKER, 80, 13 + 5),
        ("2s3z", STALKER, ENEMY_ZEALOT, 50, 13),
        ("2s3z", STALKER, ENEMY_ZEALOT, 4, 13 - 1),
        ("2s3z", STALKER, ENEMY_ZEALOT, 0, 13 - 1),
        ("6h_vs_8z", 0, 6, 0, 12 - 1),
    ],
)
def test_bonuses_count_and_armor_protects_only_health(map_name, attacker, victim, shield, damage):
    battle = BattleFixture(map_name, {attacker: (10, 16), victim: (15, 16)})
    battle.units["shield"][victim], battle.units["shield_delay"][victim] = shield, 1e9
    assert battle.record_hits(victim, 10, {attacker: battle.get_attack_action(victim)})[0][1] == damage


def test_a_marine_fires_at_the_real_games_rate():
    battle = BattleFixture("MMM", {MARINE: (10, 16), ENEMY_MARINE: (15, 16)})
    battle.units["health"][ENEMY_MARINE] = battle.units["max_health"][ENEMY_MARINE] = 1e6
    gaps = np.diff(
        [loop for loop, _ in battle.record_hits(ENEMY_MARINE, 8000, {MARINE: battle.get_attack_action(ENEMY_MARINE)})]
    )
    assert gaps.mean() == pytest.approx(14.27, abs=0.1)  # measured in the game over 9,595 shots
    assert set(gaps) <= {12, 13, 14, 15, 16}


def test_a_projectile_lands_after_its_damage_point_and_its_flight():
    battle = BattleFixture("2s3z", {STALKER: (10, 16), ENEMY_STALKER: (17, 16)})
    (loop, _), *_ = battle.record_hits(ENEMY_STALKER, 20, {STALKER: battle.get_attack_action(ENEMY_STALKER)})
    assert loop == math.ceil(0.167 * 16) + math.ceil((7 - 0.625) / (18.75 / 16))


def test_projectile_persists_after_its_unit_dies():
    battle = BattleFixture("2s3z", {STALKER: (10, 16), ENEMY_STALKER: (17, 16)})
    battle.run_loops(5, {STALKER: battle.get_attack_action(ENEMY_STALKER)})
    battle.units["health"][STALKER] = 0
    assert [damage for _, damage in battle.record_hits(ENEMY_STALKER, 40, {})] == [18]


def test_moving_before_the_damage_point_cancels_the_attack_at_no_cost():
    battle = BattleFixture("2s3z", {STALKER: (10, 16), ENEMY_STALKER: (17, 16)})
    battle.run_loops(2, {STALKER: battle.get_attack_action(ENEMY_STALKER)})
    assert battle.units["cooldown"][STALKER] > 20
    assert battle.record_hits(ENEMY_STALKER, 1, {STALKER: WEST}) == []
    assert battle.units["cooldown"][STALKER] == 0
    assert battle.record_hits(ENEMY_STALKER, 20, {}) == []


def test_a_zealot_hits_twice_unless_a_new_order_comes_between():
    for next_action, expected in ((NO_OP, [(4, 8)]), (STOP, [])):
        battle = BattleFixture("2s3z", {ZEALOT: (10, 16), ENEMY_ZEALOT: (11.05, 16)})
        assert battle.record_hits(ENEMY_ZEALOT, 1, {ZEALOT: battle.get_attack_action(ENEMY_ZEALOT)}) == [(0, 8)]
        assert battle.record_hits(ENEMY_ZEALOT, 15, {ZEALOT: next_action}) == expected


def test_shields_regenerate_after_ten_seconds_without_damage():
    battle = BattleFixture("2s3z", {STALKER: (10, 16), ENEMY_ZEALOT: (12, 16)})
    (loop, _), *_ = battle.record_hits(ENEMY_ZEALOT, 8, {STALKER: battle.get_attack_action(ENEMY_ZEALOT)})
    battle.run_loops(150, {STALKER: STOP})
    assert battle.get_hit_points(ENEMY_ZEALOT) == 150 - 13
    battle.run_loops(loop + 2 + 32)
    assert battle.get_hit_points(ENEMY_ZEALOT) == pytest.approx(150 - 13 + 2 * 2, abs=0.13)


def test_an_attacker_walks_into_range_edge_to_edge():
    battle = BattleFixture("MMM", {MARINE: (10, 16), ENEMY_MARINE: (18, 16)})
    battle.run_loops(40, {MARINE: battle.get_attack_action(ENEMY_MARINE)})
    assert 5.75 - 2.25 / 16 < 18 - battle.units["x"][MARINE] <= 5.75


def test_a_marauder_ignores_an_order_to_shoot_the_medivac():
    battle = BattleFixture("MMM", {MARAUDER: (10, 16), ENEMY_MEDIVAC: (12, 16)})
    battle.run_loops(8, {MARAUDER: NORTH})
    assert battle.record_hits(ENEMY_MEDIVAC, 30, {MARAUDER: battle.get_attack_action(ENEMY_MEDIVAC)}) == []
    assert battle.get_position(MARAUDER) == pytest.approx((10, 18))


def test_healing_costs_energy_and_stops_at_full_health():
    battle = BattleFixture("MMM", {MEDIVAC: (10, 16), MARINE: (12, 16)})
    battle.units["health"][MARINE], battle.units["energy"][MEDIVAC] = 20, 50
    battle.run_loops(16)
    assert battle.get_hit_points(MARINE) == 20  # the agents' Medivac waits for an order
    battle.run_loops(16, {MEDIVAC: FIRST_TARGET + MARINE})
    assert battle.get_hit_points(MARINE) == 20 + 9
    battle.run_loops(64)
    assert battle.get_hit_points(MARINE) == 45
    assert battle.units["energy"][MEDIVAC] == pytest.approx(50 + 6 * 0.5625 - 25 * 0.33)


def test_healing_is_limited_by_energy():
    battle = BattleFixture("MMM", {MEDIVAC: (10, 16), MARAUDER: (12, 16)})
    battle.units["health"][MARAUDER], battle.units["energy"][MEDIVAC] = 1, 3.3
    battle.run_loops(160, {MEDIVAC: FIRST_TARGET + MARAUDER})
    assert 1 + 10 < battle.get_hit_points(MARAUDER) < 1 + 13


def test_enemy_medivac_heals_lowest_health_fraction_first():
    battle = BattleFixture("MMM", {ENEMY_MEDIVAC: (20, 16), ENEMY_MARINE: (21, 16), ENEMY_MARAUDER: (23, 16)})
    battle.units["health"][[ENEMY_MARINE, ENEMY_MARAUDER]] = 30, 50
    battle.run_loops(16)
    assert (battle.get_hit_points(ENEMY_MARINE), battle.get_hit_points(ENEMY_MARAUDER)) == (30, 59)


@pytest.mark.parametrize(("unit", "steps"), [(MARINE, [1.125] * 3), (MEDIVAC, [0.325, 0.903, 1.21])])
def test_steps_are_as_long_as_in_the_real_game(unit, steps):
    battle, path = BattleFixture("MMM", {unit: (10, 16)}), [10]
    for _ in steps:
        battle.run_loops(8, {unit: EAST})
        path.append(battle.units["x"][unit])
    assert np.diff(path) == pytest.approx(steps, abs=0.06 if unit == MEDIVAC else 1e-9)


def test_walls_stop_ground_units_and_only_the_maps_edge_stops_flyers():
    battle = BattleFixture("MMM", {MARINE: (10, 9), MEDIVAC: (10, 9)})
    for _ in range(12):
        battle.run_loops(8, {MARINE: SOUTH, MEDIVAC: SOUTH})
    assert (battle.units["y"][MARINE], battle.units["y"][MEDIVAC]) == (7.3125, 2)


def test_walking_unit_pushes_idle_teammate_and_avoids_enemy():
    for other, moves in ((MARINE + 1, True), (ENEMY_MARINE, False)):
        battle = BattleFixture("MMM", {MARINE: (10, 16), other: (11, 16.1)})
        for _ in range(32):
            battle.run_loops(1, {MARINE: EAST})
            assert math.dist(battle.get_position(MARINE), battle.get_position(other)) > (0.55 if moves else 0.68)
        assert battle.units["x"][MARINE] > 13.5
        assert (battle.get_position(other) != (11, 16.1)) == moves


def test_enemy_selects_nearest_target_then_its_attacker():
    near, far = MARAUDER, MARAUDER + 1
    battle = BattleFixture("MMM", {near: (17, 16), far: (15, 16), ENEMY_MARAUDER: (20, 16)}, hostile=True)
    battle.run_loops(9)
    assert battle.units["target"][ENEMY_MARAUDER] == near
    battle.run_loops(9, {far: battle.get_attack_action(ENEMY_MARAUDER)})
    assert battle.units["target"][ENEMY_MARAUDER] == far


def test_damaged_enemy_alerts_nearby_teammates():
    near, far = ENEMY_ZEALOT + 1, ENEMY_ZEALOT + 2
    battle = BattleFixture(
        "2s3z", {STALKER: (10, 16), ENEMY_ZEALOT: (17, 16), near: (20, 16), far: (26, 16)}, hostile=True
    )
    battle.run_loops(12, {STALKER: battle.get_attack_action(ENEMY_ZEALOT)})
    assert battle.units["target"][[ENEMY_ZEALOT, near, far]].tolist() == [STALKER, STALKER, NO_TARGET]


def test_enemy_attack_move_ends_at_the_spawn_point():
    simulator = SmacSimulator(SimulatorSettings(map_name="3m"), n_envs=1, seed=0)
    simulator.reset(FIRST_ENV)
    allies, enemies = simulator.units[0, :3], simulator.units[0, 3:]
    allies["x"], allies["y"] = (26, 27, 28), 24
    simulator.run_game_loops(FIRST_ENV, np.full((1, 3), STOP), 400)
    assert (enemies["x"].mean(), enemies["y"].mean()) == pytest.approx((9, 16))
    assert (allies["health"] == 45).all()


def test_colossus_damages_a_line_perpendicular_to_its_line_of_fire():
    in_line, beyond_its_end, behind = (15, 17.5), (15, 18), (15.7, 16)
    battle = BattleFixture("2c_vs_64zg", {0: (9, 16), 2: (15, 16), 3: in_line, 4: beyond_its_end, 5: behind})
    battle.units["health_regen"] = 0
    assert battle.record_hits(2, 12, {0: battle.get_attack_action(2)}) == [
        (8, 2 * (10 + 5))
    ]  # the recorded kills come 7 to 9 loops on
    assert battle.units["health"][3:6].tolist() == [5, 35, 35]


def test_new_order_truncates_the_beams():
    battle = BattleFixture("2c_vs_64zg", {0: (9, 16), 2: (15, 16), 3: (15, 17.3)})
    battle.units["health_regen"] = 0
    battle.run_loops(3, {0: battle.get_attack_action(2)})
    battle.run_loops(8, {0: STOP})
    assert battle.units["health"][2:4].tolist() == [35, 35 - 15]


@pytest.mark.parametrize(("has_fired", "order", "n_volleys"), [(True, STOP, 2), (True, NORTH, 0), (False, STOP, 0)])
def test_idle_colossus_keeps_firing_once_it_has_had_a_target(has_fired, order, n_volleys):
    battle = BattleFixture("2c_vs_64zg", {0: (9, 14), 2: (15, 16), 3: (15, 19), 4: (9, 19)})
    battle.units["health"][3] = battle.units["max_health"][3] = 1000
    if has_fired:
        battle.units["health"][2] = 1
        battle.run_loops(12, {0: battle.get_attack_action(2)})
    battle.units["speed"][0] = battle.units["max_speed"][0] = 0  # a move order never completes
    battle.run_loops(0, {0: order})
    assert len(battle.record_hits(3, 50, {})) == n_volleys
    assert battle.get_hit_points(4) == 35  # nearer to the Colossus, but not to its last target


@pytest.mark.parametrize(("colossus_y", "expected_height"), [(12.9, 207), (12.1, 191)])
def test_zerglings_approach_a_colossus_on_a_cliff_from_the_nearer_side(colossus_y, expected_height):
    battle = BattleFixture("2c_vs_64zg", {0: (20, colossus_y), 2: (20, 8)}, hostile=True)
    assert battle.record_hits(0, 160, {})
    assert battle.simulator.terrain.height[tuple(map(int, battle.get_position(2)))] == expected_height


def test_baneling_explosion_kills_it_and_detonates_enemy_banelings():
    baneling, zergling, enemy, near_enemy, far_enemy, enemy_baneling = 0, 4, 24, 25, 26, 44
    positions = {baneling: (16, 16), enemy: (16.9, 16), near_enemy: (16, 18.5), far_enemy: (16, 13.3)}
    battle = BattleFixture("bane_vs_bane", positions | {enemy_baneling: (14, 16), zergling: (12, 16)})
    battle.units["health_regen"], battle.units["health"][enemy_baneling] = 0, 20
    battle.units["explodes"] &= battle.units["health"] > 0
    battle.run_loops(1, {baneling: battle.get_attack_action(enemy)})
    assert np.flatnonzero(battle.units["health"]).tolist() == [far_enemy]


def test_a_spine_crawler_outranges_a_stalker_and_never_moves():
    battle = BattleFixture("2s_vs_1sc", {0: (14, 11.7), 2: (14, 20)}, hostile=True)
    assert [damage for _, damage in battle.record_hits(0, 60, {})] == [25 + 5] * 2
    battle.run_loops(16, {0: SOUTH})
    assert (battle.record_hits(0, 100, {}), battle.get_position(2)) == ([], (14, 20))
