"""From a pool's rows to device batches: plan the updates, split them over devices, pad."""
