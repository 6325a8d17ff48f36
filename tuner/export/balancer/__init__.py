"""A load balancer in front of equal servers: `tuner balancer`."""
