"""Halo exchange: sharded rolls, wraps, pads and slice updates, done on each device's own shard.

Each of those only moves boxes of arrays by constant offsets. So a device needs its shard of each array and a margin of
its neighbours' shards, the halo. One collective-permute for each side fetches the widest halo that any of them needs.
Reactant gets the same from custom calls that only its own XLA partitions. Read `exchange.py` first.
"""
