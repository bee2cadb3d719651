_target_: relrir_torch.generate.FurnishedRooms
name: furnished
length_m: [2.5, 20]
absorption: [0.08, 0.55]
scattering: [0, 0.6]
distance_m: [0.3, 12]
max_beaming: 0.6
clutter_db: [-35, -8]
positions_per_room: 2
