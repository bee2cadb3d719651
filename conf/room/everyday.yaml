_target_: relrir_torch.generate.EverydayRooms
name: everyday
volume_m3: [8, 8000]
distance_m: [0.05, 12]
bare_share: null # of the rooms are those of room=random instead
positions_per_room: 2
