# Walkable ground on the 32 x 32 grid, derived from the cliff layers of oxwhirl/smac's map files.
# A terrain is the union of rectangles [x from, y from, x to, y to]; "to" is exclusive.
strip: [[2, 7, 30, 25]]
small_arena: [[9, 8, 21, 20], [8, 9, 22, 19]]
