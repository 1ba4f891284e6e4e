"""The constants of the game and of smac.

Times are in game loops, distances in cells, and rates per loop.
"""

LOOPS_PER_SECOND = 16
NO_TARGET = -1
MAP_SIZE = 32
GROUND, CLIFF = 1, 2  # the cell types that units can stand on, as bits
DIRECT = 0  # in a route table: the straight line is walkable

# From the game's data; the same for every simulated unit type.
MINIMUM_DAMAGE = 0.5
SHIELD_REGEN_DELAY = 10 * LOOPS_PER_SECOND
SHIELD_REGEN = 2 / LOOPS_PER_SECOND
MIN_SCAN_RANGE = 5.0
SCAN_MARGIN = 0.5  # ranged units scan this far beyond their range
PERIOD_JITTER = (-1.0, 2.0)
ARC_SLOP = 11.25  # degrees by which a weapon may point off its target
HELP_RADIUS = 4.0
HELP_PERIOD = 2 * LOOPS_PER_SECOND
LEASH = 21.0
ATTRIBUTE_BITS = {"light": 1, "armored": 2, "biological": 4, "mechanical": 8, "structure": 16}
BIOLOGICAL, STRUCTURE = ATTRIBUTE_BITS["biological"], ATTRIBUTE_BITS["structure"]

# Measured on recordings of the real game.
PLAYABLE = (2.0, 30.0)
WALL_CLEARANCE = 0.3125
ALLOWED_OVERLAP = 0.0615
SCAN_PERIOD = 11  # between an enemy's scans for a better target
CHASE_SCAN_PERIOD = 3  # the same, while its target is out of range

# smac's conventions.
SIGHT_RANGE = 9.0
SHOOT_RANGE = 6.0
NO_OP, STOP, FIRST_MOVE, FIRST_TARGET = 0, 1, 2, 6
MOVE_X = (0.0, 0.0, 1.0, -1.0)  # north, south, east, west
MOVE_Y = (1.0, -1.0, 0.0, 0.0)

# From the script of SMACv2's map.
TRIGGER_PERIOD = 8  # between the attack orders to idle enemies
