_target_: relrir_torch.generate.EverydayRooms
name: everyday
volume_m3: [8, 8000]
distance_m: [0.05, 12]
bare_share: null # of the rooms are those of room=random instead
dry_hall_share: null # of the other rooms are large and dry
spread_distance_share: null # of their rows favour no distance
loose_near_share: null # of them have the near microphone 12 to 50 cm from the loudspeaker
positions_per_room: 2
