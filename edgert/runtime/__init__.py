"""What lies between a plan and a result: packing, binding, the arena, the tensor managers and the cache."""
