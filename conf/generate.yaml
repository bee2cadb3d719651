defaults:
  - scene
  - _self_

# This job makes every n_parts-th shard, from shard `part` on.
part: 0
n_parts: 1

hydra:
  job:
    name: generate
