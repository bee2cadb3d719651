_target_: relrir_torch.generate.RandomRooms
name: random
length_m: [3, 10]
width_m: [3, 8]
height_m: [2.4, 3.5]
t60_s: [0.2, 1.0]
wall_contrast: 1.5
positions_per_room: 2
