# The paper's scene. Give size_m and t60_s for a room of your own.
_target_: relrir_torch.generate.FixedRoom
name: fixed
size_m: ???
t60_s: ???
t60_model: image # delivers t60_s; sabine is the textbook formula
reflection: null # replaces t60_s; 0 is anechoic
speaker_m: [1.2, 1.1, 0.9]
near_offset_m: 0.05
margin_m: 0.3
wearable_m: null # one position instead of random ones
